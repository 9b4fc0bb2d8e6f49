package scaffold

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

// prune removes each setting that config.Parse refuses, with the cause as a note.
func (s *service) prune(m mapping) error {
	for {
		text, _, err := parse(only(s.name, m))
		var problems config.Problems
		if !errors.As(err, &problems) {
			return err
		}
		// Only loaded nodes know their lines.
		var doc yaml.Node
		if err := yaml.Load(text, &doc); err != nil {
			return err
		}
		written := mapping{doc.Content[0].Content[1].Content[1]}
		progress := false
		for _, problem := range problems[:min(len(problems), config.MaxProblems)] {
			owner, path := settingAt(written, problem.Line)
			if len(owner) == 0 && slices.Contains([]string{"", "image", "build"}, path[0]) {
				return refusal(config.Problems{problem})
			}
			if m.at(owner...).remove(path...) {
				progress = true
				s.dropped(strings.Join(slices.Concat(owner, path), "."), problem.Cause)
			}
		}
		if !progress {
			return refusal(err)
		}
	}
}

// settingAt finds the least that can go for a line's sake. owner leads to a
// sidecar or a volume, which stays even if emptied, and path on from there.
func settingAt(m mapping, line int) (owner, path []string) {
	key, value := m.entryAt(line)
	if !slices.Contains([]string{"env", "secrets", "secret_files", "mounts", "sidecars", "volumes"}, key) {
		return nil, []string{key}
	}
	name, entry := value.entryAt(line)
	if entry.Node == nil {
		return nil, []string{key}
	}
	if _, inner := settingAt(entry, line); inner[0] != "" {
		return []string{key, name}, inner
	}
	return nil, []string{key, name}
}
