package scaffold

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// placeholder matches what envsubst, Cloud Build, Helm, Jinja, sed or a reader is meant to replace:
// ${NAME}, $NAME, {{ name }}, <NAME> and __NAME__. Its groups hold the name of a shell-style variable.
var placeholder = regexp.MustCompile(
	`\$\{([^{}:]+)[^{}]*\}|\$([A-Z_][A-Z0-9_]+)\b|\{\{.+?\}\}|<[A-Z][A-Z0-9_-]+>|\b__[A-Z][A-Z0-9_]*__\b`)

// notePlaceholders adds a note for each value of a container that still has a placeholder. The value
// stays in the draft as it is, because the text may be meant literally.
func (s *service) notePlaceholders(c *container, written mapping) {
	for _, key := range []string{"command", "args", "env", "startup_probe", "liveness_probe"} {
		inScript := (key == "command" || key == "args") && c.runsShell()
		eachText(written.at(key).Node, c.key(key), func(subject, text string) {
			var found []string
			for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
				name := match[1] + match[2]
				isFilledIn := inScript && c.hasVariable(name) || name == "PORT" && key != "env"
				if !isFilledIn {
					found = append(found, match[0])
				}
			}
			if len(found) > 0 {
				s.noteReview(subject, strings.Join(sortedSet(found), ", ")+" looks like a placeholder, "+
					"and Previewbot does not fill it in; write the value, or render the source first")
			}
		})
	}
}

// eachText calls visit with each scalar below a node, and the path of keys that leads to the scalar.
func eachText(n *yaml.Node, path string, visit func(path, text string)) {
	switch {
	case n == nil:
	case n.Kind == yaml.ScalarNode:
		visit(path, n.Value)
	case n.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(n.Content, 2) {
			eachText(entry[1], path+"."+entry[0].Value, visit)
		}
	default:
		for _, item := range n.Content {
			eachText(item, path, visit)
		}
	}
}

var shellScript = regexp.MustCompile(`^(?:\S*/)?(?:ba|da|a|z)?sh -\w*c\w* `)

// runsShell reports whether the container's command is a script, in which a shell fills in variables.
func (c *container) runsShell() bool {
	return shellScript.MatchString(strings.Join(slices.Concat(c.command, c.args), " "))
}

func (c *container) hasVariable(name string) bool {
	isNamed := func(p pair) bool { return p.name == name }
	return slices.ContainsFunc(c.env, isNamed) || slices.ContainsFunc(c.secrets, isNamed)
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
