package detect

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

// maxRepairs limits how many parts Text leaves out before it gives up.
const maxRepairs = 100

// MarshalYAML writes a single item as a command line.
func (c Command) MarshalYAML() (any, error) {
	if len(c) == 1 {
		return c[0], nil
	}
	return []string(c), nil
}

// MarshalYAML writes a secret on one line.
func (s Secret) MarshalYAML() (any, error) {
	type plain Secret
	var node yaml.Node
	err := node.Encode(plain(s))
	node.Style = yaml.FlowStyle
	return &node, err
}

// Text returns the config as a file that config.Parse accepts. It leaves out each part that
// config.Parse refuses, and adds a note for it.
func (p *Proposal) Text() ([]byte, error) {
	text, err := dump(p.Config)
	for range maxRepairs {
		if err != nil {
			return nil, err
		}
		var problems config.Problems
		if _, err := config.Parse("preview.yaml", text); !errors.As(err, &problems) {
			return text, err
		}
		var document yaml.Node
		if err := yaml.Unmarshal(text, &document); err != nil {
			return nil, err
		}
		keys := removeAt(document.Content[0], problems[0].Line)
		if keys == nil || slices.Equal(keys, []string{"services"}) {
			p.Notes = append(p.Notes, Note{Dropped, "", "all that was found: " + problems[0].Cause})
			break
		}
		p.Notes = append(p.Notes, Note{Dropped, "", strings.Join(keys, ".") + ": " + problems[0].Cause})
		text, err = dump(&document)
	}
	p.Notes = append(p.Notes, Note{Needed, "", "the service's settings, because what was found makes no valid config"})
	return dump(Config{Services: map[string]*Service{"web": {Container: Container{Build: &Build{}}}}})
}

func dump(value any) ([]byte, error) {
	return yaml.Dump(value, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// removeAt removes the innermost entry of a block mapping that covers the line, and returns its keys.
func removeAt(mapping *yaml.Node, line int) []string {
	if mapping.Kind != yaml.MappingNode || mapping.Style == yaml.FlowStyle {
		return nil
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if key := mapping.Content[i]; key.Line <= line {
			inner := removeAt(mapping.Content[i+1], line)
			if inner == nil {
				mapping.Content = slices.Delete(mapping.Content, i, i+2)
			}
			return append([]string{key.Value}, inner...)
		}
	}
	return nil
}
