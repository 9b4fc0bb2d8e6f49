package preview

import (
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// withUndone adds to known what a write puts back of people's changes. written
// is the generation that is known to be as we wrote it, or 0.
func withUndone(known ledger.Undone, step step, want spec.Wanted, live *spec.Live, written int64) ledger.Undone {
	if known.Commit != want.Stamp.Commit {
		known = ledger.Undone{}
	}
	switch {
	case step == stepCreate && written != 0:
		known.Commit, known.Deleted = want.Stamp.Commit, true
	case step == stepCreate, live.Generation == written:
		// What differs in a generation of ours is the server's doing.
	case live.Stamp.Hash == want.Stamp.Hash:
		// Under another hash, a person's change cannot be told from the config's.
		if settings := spec.Drifts(want.Spec, live); len(settings) > 0 {
			settings = append(settings, known.Settings...)
			slices.Sort(settings)
			known.Commit, known.Settings = want.Stamp.Commit, slices.Compact(settings)
		}
	}
	return known
}
