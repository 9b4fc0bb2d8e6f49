package config

import (
	"iter"
	"slices"
)

// Templates yields each pattern of the rule's database_templates, with those of the names that it matches. It yields
// nothing unless the rule uses the server with this ID.
func (r Reach) Templates(server string, names []string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		if own := r.settings.server(); own == nil || own.ID() != server {
			return
		}
		for _, pattern := range r.settings.templates.value {
			differs := func(name string) bool { return !matchesGlob([]string{pattern}, name) }
			if !yield(pattern, slices.DeleteFunc(slices.Clone(names), differs)) {
				return
			}
		}
	}
}
