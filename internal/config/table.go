package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// form is the sort of YAML value that a key takes.
type form string

const (
	formText    form = "text"
	formInteger form = "integer"
	formBoolean form = "boolean"
	formList    form = "list"
	formMap     form = "map"    // the author chooses the keys
	formObject  form = "object" // a table gives the keys
)

// shape describes a value without decoding it, for references and schemas.
type shape struct {
	form     form
	choices  []string   // of formText, when there are few
	min, max int32      // of formInteger, or of the entries of formList and formMap
	item     *shape     // of formList and formMap
	keys     []property // of formObject
	scope    string     // of formObject: its table's
	short    bool       // of formObject: text may stand for it
}

// property describes one key of an object.
type property struct {
	name, doc string
	shape     shape
}

// kind is a sort of value and the way to read it. decode returns false only
// after a problem has been reported.
type kind[V any] struct {
	shape  shape
	decode func(d *decoder, f field) (V, bool)
}

// setting is what a file says about one key. A key that is given but not valid
// has been reported already, so checks that need it keep quiet.
type setting[V any] struct {
	value        V
	at           position
	given, valid bool
}

func (s setting[V]) or(fallback V) V {
	if s.valid {
		return s.value
	}
	return fallback
}

// where returns the setting's position, or fallback if it is not in the file.
func (s setting[V]) where(fallback position) position {
	if s.given {
		return s.at
	}
	return fallback
}

func (s setting[V]) broken() bool { return s.given && !s.valid }

// key is one entry in the table of the keys of T.
type key[T any] struct {
	property
	decode func(d *decoder, f field, into *T)
	// spoil marks the key as given but not valid, unless it has been read.
	spoil func(into *T)
}

// newKey binds a name and a kind to the setting that holds its value.
func newKey[T, V any](name, doc string, k kind[V], in func(*T) *setting[V]) key[T] {
	return key[T]{
		property: property{name, doc, k.shape},
		decode: func(d *decoder, f field, into *T) {
			value, ok := k.decode(d, f)
			*in(into) = setting[V]{value, f.at(), true, ok}
		},
		spoil: func(into *T) { in(into).given = true },
	}
}

// table describes a mapping with fixed keys.
type table[T any] struct {
	// scope names the mapping in causes.
	scope string
	keys  []key[T]
	// check, if set, looks at the keys together. at is the mapping's own key.
	check func(d *decoder, at position, value *T)
}

// object reads a mapping through its table. A key with no value is an empty
// mapping. Keys that start with x- are ignored at the top level, to hold anchors.
func object[T any](t table[T]) kind[T] {
	var names []string
	var properties []property
	for _, k := range t.keys {
		names, properties = append(names, k.name), append(properties, k.property)
	}
	return kind[T]{shape{form: formObject, keys: properties, scope: t.scope}, func(d *decoder, f field) (T, bool) {
		var value T
		if f.node.Kind != yaml.MappingNode && !isNull(f.node) {
			d.add(f.at(), "%s must be a mapping, with keys such as %s", f.name, oneOf(names[:min(3, len(names))]))
			return value, false
		}
		for _, entry := range d.entries(f.node) {
			if d.full() {
				return value, false
			}
			if i := slices.Index(names, entry.name); i >= 0 {
				t.keys[i].decode(d, entry, &value)
			} else if i := slices.Index(names, d.strayKey(t.scope, entry, names)); i >= 0 {
				t.keys[i].spoil(&value)
			}
		}
		if t.check != nil {
			t.check(d, f.key, &value)
		}
		return value, true
	}}
}

// strayKey reports a key that the table lacks, and returns the key that it
// stands in for, if any.
func (d *decoder) strayKey(scope string, f field, names []string) string {
	top := scope == scopeFile || scope == scopePolicy
	if top && strings.HasPrefix(f.name, "x-") {
		return ""
	}
	if home := homeOf(scope, f.name); home != "" {
		d.add(f.key, "%s belongs in %s, not in %s; check its indentation", f.name, home, scope)
		return ""
	}
	meant, fix := closest(f.name, names), suggest(f.name, names)
	if top && meant == "" && f.node.Anchor != "" {
		fix = "start its name with x- if it only holds an anchor"
	}
	d.add(f.key, "unknown key %s in %s; %s", quote(f.name), scope, fix)
	return meant
}

func hasKey[T any](t table[T], name string) bool {
	return slices.ContainsFunc(t.keys, func(k key[T]) bool { return k.name == name })
}

// listOf reads a list. A single value is a list of one, and no value a list of
// none. Items that are not valid are left out.
func listOf[V any](item kind[V]) kind[[]V] {
	return kind[[]V]{shape{form: formList, item: &item.shape}, func(d *decoder, f field) ([]V, bool) {
		nodes := f.node.Content
		switch {
		case isBlank(f.node):
		case f.node.Kind == yaml.ScalarNode:
			nodes = []*yaml.Node{f.node}
		case f.node.Kind == yaml.MappingNode:
			d.add(f.at(), "%s must be a list; start each item with \"- \"", f.name)
			return nil, false
		}
		var values []V
		for _, n := range nodes {
			if value, ok := item.decode(d, newField("an item of "+f.name, positionOf(n), n)); ok {
				values = append(values, value)
			}
		}
		return values, len(values) == len(nodes)
	}}
}

// atMost refuses a list or mapping of more than limit entries.
func atMost[V any](limit int, k kind[[]V]) kind[[]V] {
	k.shape.max = int32(limit)
	return kind[[]V]{k.shape, func(d *decoder, f field) ([]V, bool) {
		values, ok := k.decode(d, f)
		if len(values) > limit {
			d.add(f.key, "%s has %d entries and the limit is %d; remove some", f.name, len(values), limit)
			return nil, false
		}
		return values, ok
	}}
}

// named is an entry of a mapping whose keys the author chooses.
type named[V any] struct {
	name  string
	key   position
	value V
}

// find returns the entry of a mapping that mapOf read, or nil.
func find[V any](entries []named[V], name string) *named[V] {
	if i, found := slices.BinarySearchFunc(entries, name, func(e named[V], name string) int { return strings.Compare(e.name, name) }); found {
		return &entries[i]
	}
	return nil
}

func namesOf[V any](entries []named[V]) []string {
	names := make([]string, len(entries))
	for i := range entries {
		names[i] = entries[i].name
	}
	return names
}

// mapOf reads a mapping whose keys pass checkName, and sorts it by name.
// Entries that are not valid are left out.
func mapOf[V any](checkName func(string) error, item kind[V]) kind[[]named[V]] {
	return kind[[]named[V]]{shape{form: formMap, item: &item.shape}, func(d *decoder, f field) ([]named[V], bool) {
		if f.node.Kind != yaml.MappingNode && !isNull(f.node) {
			d.add(f.at(), "%s must be a mapping; write each entry as NAME: value", f.name)
			return nil, false
		}
		var values []named[V]
		entries := d.entries(f.node)
		for _, entry := range entries {
			name := entry.name
			if f.node.Style&yaml.FlowStyle != 0 && isBlank(entry.node) {
				// {A: x,y} is two entries, and the second name is part of a value.
				d.add(entry.key, "this entry of %s has no value; write NAME: value, with quotes around a value that is empty or has a comma", f.name)
			} else if err := checkName(name); err != nil {
				d.add(entry.key, "%v", err)
			} else if d.spend(entry.key, name) {
				entry.name = quote(name) + " in " + f.name
				if value, ok := item.decode(d, entry); ok {
					values = append(values, named[V]{name, entry.key, value})
				}
			}
		}
		slices.SortFunc(values, func(a, b named[V]) int { return strings.Compare(a.name, b.name) })
		return values, len(values) == len(entries)
	}}
}
