package service

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// rolloutCourtesy is how long a running rollout is left to finish before a newer
// spec replaces it. Most rollouts take less, and a fix need not wait minutes for a
// startup probe that will fail.
const rolloutCourtesy = 15 * time.Second

// step is what a service needs next.
type step int

const (
	stepCreate step = iota
	stepUpdate
	// stepRepair is an update that undoes a change made by hand.
	stepRepair
	// stepOpen is an update that only turns the invoker check off, in front of a guard.
	stepOpen
	// stepYield is an update that first lets a running rollout finish.
	stepYield
	stepAwait
	stepReady
	stepFailed
	// stepRefused means that this very write was refused before.
	stepRefused
)

// nextStep compares a service with what is wanted of it. repaired is the generation
// that the last repair produced, and failure is the service's last failure or nil.
func nextStep(want spec.Wanted, live *spec.Live, repaired int64, failure *ledger.Failure, now time.Time) step {
	write := stepUpdate
	switch {
	case live == nil:
		write = stepCreate
	case live.Rollout == spec.Deleting:
		return stepAwait
	case live.Stamp.Hash != want.Stamp.Hash:
	case live.Stamp.RevisionNonce != want.Stamp.RevisionNonce || live.Marks != want.Marks:
	case live.Rollout == spec.Failed && live.Stamp.Commit != want.Stamp.Commit:
		// A push retries a failure even if the spec is the same.
	case live.Generation != repaired && spec.Drift(want.Spec, live) != "":
		// A setting that still differs after a repair was changed by the server. No
		// further write would change it.
		write = stepRepair
	case live.Rollout == spec.Rolling:
		return stepAwait
	case live.Rollout == spec.Failed:
		return stepFailed
	case want.Stamp.Open && !live.Stamp.Open:
		write = stepOpen
	default:
		return stepReady
	}
	rolling := live != nil && live.Rollout == spec.Rolling
	switch {
	case failure != nil && failure.Refused == want.Stamp.Hash:
		return stepRefused
	case rolling && now.Sub(live.UpdatedAt) < rolloutCourtesy:
		return stepYield
	}
	return write
}

// withUndone adds to known the changes by hand that a write puts back. written is
// the generation that is known to be as we wrote it, or 0.
func withUndone(known ledger.Undone, step step, want spec.Wanted, live *spec.Live, written int64) ledger.Undone {
	if known.Commit != want.Stamp.Commit {
		known = ledger.Undone{}
	}
	switch {
	case step == stepCreate && written != 0:
		known.Commit, known.Deleted = want.Stamp.Commit, true
	case step == stepCreate, live.Generation == written:
		// What differs in a generation that we wrote was changed by the server.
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
