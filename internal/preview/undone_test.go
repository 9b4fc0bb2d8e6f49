package preview

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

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
		"edited":                  {stepRepair, drifted("same"), 1, ledger.Undone{Commit: newHead, Settings: []string{"max_instances"}}},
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
