package service

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	oldHead = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newHead = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

func TestNextStep(t *testing.T) {
	type (
		S = ledger.Service
		L = spec.Live
	)
	want := spec.Wanted{Stamp: spec.Stamp{Hash: "new", Commit: newHead}}
	for name, test := range map[string]struct {
		edit func(*S, *L)
		want step
	}{
		"serving":               {func(*S, *L) {}, stepReady},
		"same spec, new commit": {func(_ *S, l *L) { l.Stamp.Commit = oldHead }, stepReady},
		"new spec":              {func(_ *S, l *L) { l.Stamp.Hash = "old" }, stepUpdate},
		"redeploy":              {func(_ *S, l *L) { l.Stamp.RevisionNonce = "old" }, stepUpdate},
		"rolling":               {func(_ *S, l *L) { l.Rollout = spec.Rolling }, stepAwait},
		"deleting":              {func(_ *S, l *L) { l.Rollout, l.Stamp.Hash = spec.Deleting, "old" }, stepAwait},
		"young older rollout": {
			func(_ *S, l *L) { l.Rollout, l.Stamp.Hash, l.UpdatedAt = spec.Rolling, "old", noon() }, stepYield,
		},
		"long older rollout":   {func(_ *S, l *L) { l.Rollout, l.Stamp.Hash = spec.Rolling, "old" }, stepUpdate},
		"failed":               {func(_ *S, l *L) { l.Rollout = spec.Failed }, stepFailed},
		"push after a failure": {func(_ *S, l *L) { l.Rollout, l.Stamp.Commit = spec.Failed, oldHead }, stepUpdate},
		"changed by hand":      {func(_ *S, l *L) { l.Altered = true }, stepRepair},
		"repaired already":     {func(s *S, l *L) { l.Altered, s.Repaired = true, l.Generation }, stepReady},
		"refused before": {
			func(s *S, l *L) { l.Stamp.Hash, s.Failure = "old", &ledger.Failure{Refused: "new"} }, stepRefused,
		},
		"another was refused": {
			func(s *S, l *L) { l.Stamp.Hash, s.Failure = "old", &ledger.Failure{Refused: "other"} }, stepUpdate,
		},
	} {
		service, live := &S{}, &L{
			Wanted:        want,
			Generation:    3,
			ReadyRevision: "r1",
			Rollout:       spec.Serving,
			UpdatedAt:     noon().Add(-rolloutCourtesy),
		}
		test.edit(service, live)
		if got := nextStep(want, live, service.Repaired, service.Failure, noon()); got != test.want {
			t.Errorf("%s: step %d, want %d", name, got, test.want)
		}
	}
	if got := nextStep(want, nil, 0, nil, noon()); got != stepCreate {
		t.Errorf("no service: step %d, want a create", got)
	}
}

func TestOnlyAPersonsChangeIsToldAsUndone(t *testing.T) {
	want := spec.Wanted{Stamp: spec.Stamp{Hash: "same", Commit: newHead}}
	drifted := func(hash string) *spec.Live {
		live := &spec.Live{Generation: 2, ReadyRevision: "first"}
		live.Stamp.Hash, live.Spec.MaxInstances = hash, 50
		return live
	}
	for name, test := range map[string]struct {
		step    step
		live    *spec.Live
		written int64
		want    ledger.Undone
	}{
		"edited": {
			stepRepair, drifted("same"), 1, ledger.Undone{Commit: newHead, Settings: []string{"max_instances"}},
		},
		"rewritten by the server": {stepRepair, drifted("same"), 2, ledger.Undone{}},
		"changed in the config":   {stepUpdate, drifted("other"), 1, ledger.Undone{}},
		"deleted":                 {stepCreate, nil, 1, ledger.Undone{Commit: newHead, Deleted: true}},
		"new, or deleted by us":   {stepCreate, nil, 0, ledger.Undone{}},
	} {
		earlier := ledger.Undone{Commit: oldHead, Settings: []string{"env"}}
		if diff := cmp.Diff(test.want, withUndone(earlier, test.step, want, test.live, test.written)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
