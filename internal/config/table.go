package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// form is the type of YAML value that a key takes.
type form string

const (
	formText    form = "text"
	formInteger form = "integer"
	formBoolean form = "boolean"
	formList    form = "list"
	formMap     form = "map"    // the author chooses the keys
	formObject  form = "object" // a table gives the keys
)

// shape describes the values that a key accepts. The JSON Schema and the check of the reference docs
// use it.
type shape struct {
	form     form
	choices  []string   // formText: the allowed values, if there is a fixed list
	min, max int32      // formInteger: the range; formList and formMap: the number of entries
	item     *shape     // formList and formMap: the shape of each entry
	keys     []property // formObject: the keys
	scope    string     // formObject: the scope of its table
	short    bool       // formObject: whether one string is accepted in place of the mapping
}

// property describes one key of an object.
type property struct {
	name, doc string
	shape     shape
}

// valueType is a type of value, with the function that reads it. If decode returns false, it has
// already reported a problem.
type valueType[V any] struct {
	shape  shape
	decode func(d *decoder, f field) (V, bool)
}

// setting holds one key's value and position. given means that the key is in the file. If a key is
// given but not valid, its problem has already been reported, and other checks skip the key.
type setting[V any] struct {
	value        V
	at           position
	given, valid bool
}

// or returns the value if it is valid, and fallback otherwise.
func (s setting[V]) or(fallback V) V {
	if s.valid {
		return s.value
	}
	return fallback
}

// positionOr returns the setting's position, or fallback if the setting is not in the file.
func (s setting[V]) positionOr(fallback position) position {
	if s.given {
		return s.at
	}
	return fallback
}

// invalid reports whether the key is in the file with a value that was refused.
func (s setting[V]) invalid() bool { return s.given && !s.valid }

// key is one entry in the table of the keys of T.
type key[T any] struct {
	property
	decode func(d *decoder, f field, into *T) bool
	// markMisspelled marks the key as given. It stays invalid unless the file also has the correct
	// spelling. This prevents a second problem that says the key is missing.
	markMisspelled func(into *T)
}

// newKey declares a key. The function in returns the setting inside T that receives the value.
func newKey[T, V any](name, doc string, k valueType[V], in func(*T) *setting[V]) key[T] {
	return key[T]{
		property: property{name, doc, k.shape},
		decode: func(d *decoder, f field, into *T) bool {
			value, ok := k.decode(d, f)
			*in(into) = setting[V]{value, f.at(), true, ok}
			return ok
		},
		markMisspelled: func(into *T) { in(into).given = true },
	}
}

// table describes a mapping with fixed keys.
type table[T any] struct {
	// scope is the mapping's name in error messages.
	scope string
	keys  []key[T]
	// check, if set, makes the checks that involve several keys. at is the position of the mapping's own
	// key.
	check func(d *decoder, at position, value *T)
}

// object reads a mapping that has the keys of a table. A key with no value counts as an empty mapping.
// At the top level, keys that start with x- are ignored, so that authors can keep anchors there.
func object[T any](t table[T]) valueType[T] {
	var names []string
	var properties []property
	for _, k := range t.keys {
		names = append(names, k.name)
		properties = append(properties, k.property)
	}
	return valueType[T]{shape{form: formObject, keys: properties, scope: t.scope}, func(d *decoder, f field) (T, bool) {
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
			} else if i := slices.Index(names, d.reportUnknownKey(t.scope, entry, names)); i >= 0 {
				t.keys[i].markMisspelled(&value)
			}
		}
		if t.check != nil {
			t.check(d, f.key, &value)
		}
		return value, true
	}}
}

// objectOrFirstKey is like object, but it also takes a single value, as the value of the table's first key.
func objectOrFirstKey[T any](t table[T]) valueType[T] {
	full := object(t)
	full.shape.short = true
	return valueType[T]{full.shape, func(d *decoder, f field) (value T, ok bool) {
		if f.node.Kind != yaml.ScalarNode || isNull(f.node) {
			return full.decode(d, f)
		}
		ok = t.keys[0].decode(d, f, &value)
		return value, ok
	}}
}

// reportUnknownKey reports a key that is not in the table. It returns the key that the author probably
// meant, or "".
func (d *decoder) reportUnknownKey(scope string, f field, names []string) string {
	top := scope == scopeFile || scope == scopePolicy
	if top && strings.HasPrefix(f.name, "x-") {
		return ""
	}
	if home := intendedScope(scope, f.name); home != "" {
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

// listOf reads a list. A single value counts as a list with one item, and no value counts as an empty
// list. Invalid items are left out.
func listOf[V any](item valueType[V]) valueType[[]V] {
	return valueType[[]V]{shape{form: formList, item: &item.shape}, func(d *decoder, f field) ([]V, bool) {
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
func atMost[V any](limit int, k valueType[[]V]) valueType[[]V] {
	k.shape.max = int32(limit)
	return valueType[[]V]{k.shape, func(d *decoder, f field) ([]V, bool) {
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
	compare := func(e named[V], name string) int { return strings.Compare(e.name, name) }
	if i, found := slices.BinarySearchFunc(entries, name, compare); found {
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
func mapOf[V any](checkName func(string) error, item valueType[V]) valueType[[]named[V]] {
	return valueType[[]named[V]]{shape{form: formMap, item: &item.shape}, func(d *decoder, f field) ([]named[V], bool) {
		if f.node.Kind != yaml.MappingNode && !isNull(f.node) {
			d.add(f.at(), "%s must be a mapping; write each entry as NAME: value", f.name)
			return nil, false
		}
		var values []named[V]
		entries := d.entries(f.node)
		for _, entry := range entries {
			name := entry.name
			if f.node.Style&yaml.FlowStyle != 0 && isBlank(entry.node) {
				// YAML reads {A: x,y} as two entries. The name "y" may be part of a secret value, so do not quote it.
				d.add(entry.key, "this entry of %s has no value; "+
					"write NAME: value, with quotes around a value that is empty or has a comma", f.name)
			} else if err := checkName(name); err != nil {
				d.add(entry.key, "%v", err)
			} else if d.countText(entry.key, name) {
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
