package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

// MaxBytes is the size of the largest source.
const MaxBytes = 1 << 20

const (
	maxDepth = 64
	// maxExpanded limits the size of a source after aliases are expanded. Each value counts as its text
	// plus fieldCost.
	maxExpanded = 16 << 20
	fieldCost   = 32
)

// field is one value of a source. It records whether it was read, so that the values that were not
// converted can be listed. A nil field is an absent value, and the methods that read a field accept
// nil.
type field struct {
	parent *field
	// step is the last part of the path: .key or [index].
	step    string
	value   string
	keys    map[string]*field
	items   []*field
	visited bool
	used    bool
}

func (f *field) path() string {
	if f == nil || f.parent == nil {
		return ""
	}
	if f.parent.parent == nil && f.step[0] == '.' {
		return f.step[1:]
	}
	return f.parent.path() + f.step
}

// at returns the field at a path of keys, or nil.
func (f *field) at(keys ...string) *field {
	for _, key := range keys {
		if f == nil || f.keys == nil {
			return nil
		}
		f.visited = true
		f = f.keys[key]
	}
	return f
}

// text returns a scalar as it was typed, and marks it as read. For a list or a mapping, it returns "".
func (f *field) text() string {
	if f == nil || !f.scalar() {
		return ""
	}
	f.used = true
	return f.value
}

func (f *field) scalar() bool { return f.keys == nil && f.items == nil }

func (f *field) list() []*field {
	if f == nil || f.items == nil {
		return nil
	}
	f.visited = true
	return f.items
}

// texts reads a list of scalars. If any item is not a scalar, it reads no item and returns nil.
func (f *field) texts() []string {
	if f == nil || slices.ContainsFunc(f.items, func(item *field) bool { return !item.scalar() }) {
		return nil
	}
	var texts []string
	for _, item := range f.list() {
		texts = append(texts, item.text())
	}
	return texts
}

// accept reports whether f is one of values, and marks f as read if it is. Callers that ignore the
// result use it to skip a default value without a note.
func (f *field) accept(values ...string) bool {
	if f == nil || !f.scalar() || !slices.Contains(values, f.value) {
		return false
	}
	f.used = true
	return true
}

func (f *field) isTrue() bool  { return f.accept("true", "True", "TRUE", "yes", "on") }
func (f *field) isFalse() bool { return f.accept("false", "False", "FALSE", "no", "off") }

// flag reads a boolean that is false by default.
func (f *field) flag() bool { return !f.isFalse() && f.isTrue() }

// markRead marks f and everything in it as read.
func (f *field) markRead() {
	if f != nil {
		f.used = true
	}
}

func (f *field) skip(keys ...string) {
	for _, key := range keys {
		f.at(key).markRead()
	}
}

// unread returns the paths of the outermost values that nothing read.
func (f *field) unread() []string {
	isEmpty := f.value == "" && len(f.keys)+len(f.items) == 0
	if f.used || isEmpty {
		return nil
	}
	if !f.visited {
		return []string{f.path()}
	}
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(f.keys)) {
		paths = append(paths, f.keys[key].unread()...)
	}
	for _, item := range f.items {
		paths = append(paths, item.unread()...)
	}
	return paths
}

// documents parses YAML or JSON, and leaves out empty documents.
func documents(data []byte) ([]*field, error) {
	// The library's check for repeated keys takes quadratic time, so tagAsText makes that check instead.
	limits := loaderlimits.New(loaderlimits.DepthValue(maxDepth))
	options := yaml.Options(yaml.WithUniqueKeys(false), yaml.WithPlugin(limits))
	loader, err := yaml.NewLoader(bytes.NewReader(data), options)
	if err != nil {
		return nil, err
	}
	var all []*field
	budget := maxExpanded
	for {
		var doc yaml.Node
		if err := loader.Load(&doc); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("invalid YAML: %s", printable(err.Error()))
		}
		if err := tagAsText(&doc); err != nil {
			return nil, err
		}
		var value any
		if err := doc.Load(&value, options); err != nil {
			return nil, fmt.Errorf("invalid YAML: %s", printable(err.Error()))
		}
		if value != nil {
			all = append(all, newField(nil, "", value, &budget))
		}
		if budget < 0 {
			return nil, fmt.Errorf("aliases expand to more than the limit of %d MiB", maxExpanded>>20)
		}
	}
}

// tagAsText marks every scalar as text, so that 1.10 and 007 keep their spelling. It also refuses
// repeated keys and keys that are not text.
func tagAsText(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode && n.ShortTag() != "!!null" && n.ShortTag() != "!!merge" {
		n.Tag = "!!str"
	}
	seen := map[string]bool{}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if child.Kind != yaml.ScalarNode || child.ShortTag() == "!!null" {
				return fmt.Errorf("line %d: a key is not text; if this is a template, render it first", child.Line)
			}
			if seen[child.Value] {
				return fmt.Errorf("line %d: the key %s is there twice; keep one, or put --- between documents",
					child.Line, printable(child.Value))
			}
			seen[child.Value] = true
		}
		if err := tagAsText(child); err != nil {
			return err
		}
	}
	return nil
}

func newField(parent *field, step string, value any, budget *int) *field {
	f := &field{parent: parent, step: step}
	*budget -= fieldCost + len(step)
	if *budget < 0 {
		return f
	}
	switch value := value.(type) {
	case map[string]any:
		f.keys = map[string]*field{}
		for key, child := range value {
			if child != nil {
				f.keys[key] = newField(f, "."+key, child, budget)
			}
		}
	case []any:
		f.items = make([]*field, len(value))
		for i, child := range value {
			f.items[i] = newField(f, fmt.Sprintf("[%d]", i), child, budget)
		}
	case nil:
	default:
		f.value = fmt.Sprint(value)
		*budget -= len(f.value)
	}
	return f
}
