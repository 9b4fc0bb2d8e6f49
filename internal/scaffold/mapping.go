package scaffold

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// mapping is a YAML mapping in a draft. Its methods for adding a key skip an empty value, except for
// add.
type mapping struct{ *yaml.Node }

func newMapping() mapping { return mapping{&yaml.Node{Kind: yaml.MappingNode}} }

func mappingOf(pairs []pair) mapping {
	m := newMapping()
	for _, p := range pairs {
		m.add(p.name, literal(p.value))
	}
	return m
}

// scalar returns a text node. Previewbot will fill in any variable in the text.
func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// literal returns a text node with ${ escaped, so that the text reaches the container unchanged.
func literal(text string) *yaml.Node { return scalar(strings.ReplaceAll(text, "${", "$${")) }

func (m mapping) add(key string, value *yaml.Node) { m.Content = append(m.Content, scalar(key), value) }

func (m mapping) addText(key, value string) {
	if value != "" {
		m.add(key, literal(value))
	}
}

// addUnquoted is like addText, but it writes a number or a boolean without quotes.
func (m mapping) addUnquoted(key, value string) {
	if _, err := strconv.ParseFloat(value, 64); err == nil || value == "true" || value == "false" {
		m.add(key, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
	} else {
		m.addText(key, value)
	}
}

func (m mapping) addList(key string, values []string) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, value := range values {
		list.Content = append(list.Content, literal(value))
	}
	if len(values) > 0 {
		m.add(key, list)
	}
}

func (m mapping) addMapping(key string, inner mapping) {
	if len(inner.Content) > 0 {
		m.add(key, inner.Node)
	}
}

// index returns the place of a key in Content, or -1.
func (m mapping) index(key string) int {
	for i := 0; m.Node != nil && i < len(m.Content); i += 2 {
		if m.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func (m mapping) has(key string) bool { return m.index(key) >= 0 }

// at returns the value at a path of keys. Its Node is nil if there is none.
func (m mapping) at(path ...string) mapping {
	for _, key := range path {
		i := m.index(key)
		if i < 0 {
			return mapping{}
		}
		m = mapping{m.Content[i+1]}
	}
	return m
}

// remove deletes the value at a path of keys. It also deletes a mapping that becomes empty as a
// result.
func (m mapping) remove(path ...string) bool {
	i := m.index(path[0])
	if i < 0 {
		return false
	}
	if inner := (mapping{m.Content[i+1]}); len(path) > 1 {
		if removed := inner.remove(path[1:]...); len(inner.Content) > 0 {
			return removed
		}
	}
	m.Content = slices.Delete(m.Content, i, i+2)
	return true
}

// entryAt returns the entry that contains a line. m must have been parsed from text, so that its nodes
// have line numbers.
func (m mapping) entryAt(line int) (key string, value mapping) {
	for entry := range slices.Chunk(m.Content, 2) {
		if entry[0].Line <= line {
			key, value = entry[0].Value, mapping{entry[1]}
		}
	}
	return key, value
}
