package engine

import (
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

func TestPreviewState(t *testing.T) {
	type P = ledger.Preview
	services := func(states ...ledger.State) (all []ledger.Service) {
		for _, state := range states {
			all = append(all, ledger.Service{Attempt: 1, State: state})
		}
		return all
	}
	because := func(reason ledger.Reason) P { return P{HasReported: true, Verdict: ledger.Verdict{Reason: reason}} }
	lasting := func(cause fault.Cause) ledger.Delay { return ledger.Delay{Lasting: true, Cause: cause} }
	closed := ledger.Verdict{Reason: ledger.Closed}
	for want, cases := range map[ledger.State][]P{
		ledger.Ready: {
			{Services: services(ledger.Ready, ledger.Ready)},
			{Services: services(ledger.Ready), Delay: lasting(fault.Permission)},
		},
		ledger.Deploying: {
			{}, {Services: services(ledger.Ready, ledger.Deploying)}, {Delay: ledger.Delay{Cause: fault.WriteQuota}},
			{Services: []ledger.Service{{State: ledger.Ready}}}, {Services: []ledger.Service{{State: ledger.Failed}}},
		},
		ledger.Failed: {
			{Services: services(ledger.Waiting, ledger.Failed)}, because(ledger.BadConfig),
			{Delay: lasting(fault.Permission)},
		},
		ledger.Waiting: {
			{Services: services(ledger.Ready, ledger.Waiting)}, because(ledger.NeedsApproval),
			{Delay: lasting(fault.WriteQuota)},
			{Verdict: closed, Resources: []ledger.Resource{{Kind: ledger.KindService}}},
		},
		ledger.Queued:  {because(ledger.AtCap), {Delay: lasting(fault.AccountQuota)}},
		ledger.Skipped: {because(ledger.IsDraft), because(ledger.NoForks), {Verdict: closed}},
		ledger.Removed: {
			because(ledger.Stopped), because(ledger.Expired),
			{HasReported: true, Verdict: closed, Resources: []ledger.Resource{ledger.Slot()}},
		},
	} {
		for i, p := range cases {
			p.Attempt.Seq = 1
			if got := previewState(&p); got != want {
				t.Errorf("case %d of %q gives %q", i, want, got)
			}
		}
	}
	if got := previewState(&P{}); got != "" {
		t.Errorf("a pull request that was never read is %q", got)
	}
}
