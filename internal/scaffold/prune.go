package scaffold

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

// prune removes each setting that config.Parse refuses, and adds a note with the reason.
func (s *service) prune(m mapping) error {
	for {
		text, _, err := parse(singleService(s.name, m))
		var problems config.Problems
		if !errors.As(err, &problems) {
			return err
		}
		// Parse the text again, because only parsed nodes have line numbers.
		var doc yaml.Node
		if err := yaml.Load(text, &doc); err != nil {
			return err
		}
		written := mapping{doc.Content[0].Content[1].Content[1]}
		progress := false
		for _, problem := range problems[:min(len(problems), config.MaxProblems)] {
			owner, path := settingAt(written, problem.Line)
			if len(owner) == 0 && slices.Contains([]string{"", "image", "build"}, path[0]) {
				return invalidDraftError(config.Problems{problem})
			}
			if m.at(owner...).remove(path...) {
				progress = true
				s.noteDropped(strings.Join(slices.Concat(owner, path), "."), problem.Cause)
			}
		}
		if !progress {
			return invalidDraftError(err)
		}
	}
}

// settingAt finds the smallest setting that can be removed to fix a line. owner is the path to the
// sidecar or volume that has the setting, if any. That owner is kept even if it becomes empty. path
// leads from the owner to the setting.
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
