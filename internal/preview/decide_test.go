package preview

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	oldHead = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newHead = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

// openRecord is of an open pull request that was pushed to an hour before noon.
func openRecord() *ledger.Record {
	return &ledger.Record{Preview: ledger.Preview{
		Pull:        ledger.Pull{Facts: ledger.Facts{Head: newHead, Open: true, Base: "main"}, Author: "maya"},
		HasReported: true, ActiveAt: noon().Add(-time.Hour), Options: ledger.Options{TTL: 2 * time.Hour},
		Attempt: ledger.Attempt{Seq: 1, Commit: newHead},
	}}
}

func TestDecide(t *testing.T) {
	type (
		R = ledger.Record
		S = situation
	)
	var (
		draft     = func(r *R, _ *S) { r.Pull.Draft = true }
		fork      = func(r *R, _ *S) { r.Pull.Fork = true }
		bot       = func(r *R, _ *S) { r.Pull.Bot, r.Pull.Author = true, "Renovate[bot]" }
		requested = func(r *R, _ *S) { r.Controls.Requested = true }
		unseen    = func(r *R, _ *S) { r.HasReported = false }
		running   = func(r *R, _ *S) { r.Resources = []ledger.Resource{{Kind: ledger.KindService}} }
		overdue   = func(r *R, s *S) { s.now = r.ExpiresAt() }
		broken    = func(_ *R, s *S) { s.config.file, s.config.problems = nil, []string{"bad"} }
		when      = func(w config.When) func(*R, *S) { return func(_ *R, s *S) { s.config.file.When = w } }
		stopped   = func(commit string) func(*R, *S) { return func(r *R, _ *S) { r.Controls.Stopped = commit } }
		approved  = func(commit string) func(*R, *S) { return func(r *R, _ *S) { r.Controls.Approved = commit } }
	)
	for want, cases := range map[ledger.Reason][][]func(*R, *S){
		ledger.Deploy: {
			{}, {draft, when(config.When{Drafts: true})}, {draft, requested}, {bot, when(config.When{Bots: []string{"renovate[bot]"}})},
			{when(config.When{Label: "preview"}), func(r *R, _ *S) { r.Pull.Labels = []string{"Preview"} }},
			{when(config.When{Base: []string{"release/*", "ma*"}})}, {stopped(oldHead)}, {fork, approved(newHead)},
		},
		ledger.NotOwner:      {{func(_ *R, s *S) { s.allowed = false }, requested}},
		ledger.Closed:        {{func(r *R, _ *S) { r.Pull.Open = false }, broken, requested}},
		ledger.NoConfig:      {{func(_ *R, s *S) { s.config = configFile{} }, requested}},
		ledger.Idle:          {{unseen, overdue}},
		ledger.Stopped:       {{stopped(newHead)}, {stopped(newHead), broken}, {stopped(newHead), overdue}},
		ledger.Expired:       {{overdue}, {overdue, requested}, {overdue, broken, running}, {overdue, fork, running}},
		ledger.IsDraft:       {{draft}, {draft, overdue}, {draft, fork, approved(newHead)}},
		ledger.IsBot:         {{bot}},
		ledger.NeedsLabel:    {{when(config.When{Label: "preview"})}},
		ledger.OtherBase:     {{when(config.When{Base: []string{"release/*"}}), draft}},
		ledger.NoForks:       {{fork, approved(newHead), requested, func(_ *R, s *S) { s.forksRun = false }}},
		ledger.NeedsApproval: {{fork}, {fork, requested}, {fork, approved(oldHead)}, {fork, overdue}},
		ledger.BadConfig:     {{broken}, {broken, overdue}},
	} {
		for i, edits := range cases {
			rec, in := openRecord(), S{now: noon(), allowed: true, forksRun: true, config: configFile{path: "preview.yaml", file: &config.File{}}}
			for _, edit := range edits {
				edit(rec, &in)
			}
			if got := decide(rec, in).Reason; got != want {
				t.Errorf("case %d of %q gives %q", i, want, got)
			}
		}
	}
}

func TestStateOf(t *testing.T) {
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
		ledger.Ready: {{Services: services(ledger.Ready, ledger.Ready)}, {Services: services(ledger.Ready), Delay: lasting(fault.Permission)}},
		ledger.Deploying: {
			{}, {Services: services(ledger.Ready, ledger.Deploying)}, {Delay: ledger.Delay{Cause: fault.WriteQuota}},
			{Services: []ledger.Service{{State: ledger.Ready}}}, {Services: []ledger.Service{{State: ledger.Failed}}},
		},
		ledger.Failed: {{Services: services(ledger.Waiting, ledger.Failed)}, because(ledger.BadConfig), {Delay: lasting(fault.Permission)}},
		ledger.Waiting: {
			{Services: services(ledger.Ready, ledger.Waiting)}, because(ledger.NeedsApproval), {Delay: lasting(fault.WriteQuota)},
			{Verdict: closed, Resources: []ledger.Resource{{Kind: ledger.KindService}}},
		},
		ledger.Queued:  {because(ledger.AtCap), {Delay: lasting(fault.AccountQuota)}},
		ledger.Skipped: {because(ledger.IsDraft), because(ledger.NoForks), {Verdict: closed}},
		ledger.Removed: {because(ledger.Stopped), because(ledger.Expired), {HasReported: true, Verdict: closed, Resources: []ledger.Resource{ledger.Slot()}}},
	} {
		for i, p := range cases {
			p.Attempt.Seq = 1
			if got := stateOf(&p); got != want {
				t.Errorf("case %d of %q gives %q", i, want, got)
			}
		}
	}
	if got := stateOf(&P{}); got != "" {
		t.Errorf("a pull request that was never read is %q", got)
	}
}

func TestWeigh(t *testing.T) {
	earlier, later := noon().Add(-time.Second), noon().Add(time.Second)
	read := func(head string, open bool, at time.Time) ledger.Pull {
		return ledger.Pull{Facts: ledger.Facts{Head: head, Open: open}, UpdatedAt: at}
	}
	push := &ledger.Announcement{Facts: ledger.Facts{Head: newHead, Open: true}, Before: oldHead, UpdatedAt: noon(), ReceivedAt: noon(), Seq: 1}
	reopen := &ledger.Announcement{Facts: push.Facts, Reopened: true, UpdatedAt: noon(), ReceivedAt: noon(), Seq: 1}
	for name, test := range map[string]struct {
		known, read ledger.Pull
		event       *ledger.Announcement
		want        trust
	}{
		"first read":                {ledger.Pull{}, read(newHead, true, noon()), nil, trusted},
		"agrees with the push":      {read(oldHead, true, earlier), read(newHead, true, noon()), push, trusted},
		"only the head lags":        {read(oldHead, true, earlier), read(oldHead, true, later), push, doubted},
		"an unseen, replaced head":  {ledger.Pull{}, read(oldHead, true, earlier), push, outdated},
		"older than the last read":  {read(newHead, true, noon()), read(oldHead, true, earlier), nil, outdated},
		"closed just after a push":  {read(oldHead, true, earlier), read(newHead, false, noon()), push, trusted},
		"closed, tied with reopen":  {read(newHead, false, earlier), read(newHead, false, noon()), reopen, doubted},
		"closed again after reopen": {read(newHead, false, earlier), read(newHead, false, later), reopen, trusted},
	} {
		rec := &ledger.Record{Inbox: ledger.Inbox{Announced: test.event}, Preview: ledger.Preview{Pull: test.known, PullChanged: noon()}}
		if got, _ := weigh(rec, test.read, later); got != test.want {
			t.Errorf("%s: trust %d, want %d", name, got, test.want)
		}
		if got, _ := weigh(rec, test.read, noon().Add(lagWindow)); got != trusted {
			t.Errorf("%s: still not trusted after the window", name)
		}
	}
}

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
		"young older rollout":   {func(_ *S, l *L) { l.Rollout, l.Stamp.Hash, l.UpdatedAt = spec.Rolling, "old", noon() }, stepYield},
		"long older rollout":    {func(_ *S, l *L) { l.Rollout, l.Stamp.Hash = spec.Rolling, "old" }, stepUpdate},
		"failed":                {func(_ *S, l *L) { l.Rollout = spec.Failed }, stepFailed},
		"push after a failure":  {func(_ *S, l *L) { l.Rollout, l.Stamp.Commit = spec.Failed, oldHead }, stepUpdate},
		"changed by hand":       {func(_ *S, l *L) { l.Altered = true }, stepRepair},
		"repaired already":      {func(s *S, l *L) { l.Altered, s.Repaired = true, l.Generation }, stepReady},
		"refused before":        {func(s *S, l *L) { l.Stamp.Hash, s.Failure = "old", &ledger.Failure{Refused: "new"} }, stepRefused},
		"another was refused":   {func(s *S, l *L) { l.Stamp.Hash, s.Failure = "old", &ledger.Failure{Refused: "other"} }, stepUpdate},
	} {
		service, live := &S{}, &L{Wanted: want, Generation: 3, ReadyRevision: "r1", Rollout: spec.Serving, UpdatedAt: noon().Add(-rolloutCourtesy)}
		test.edit(service, live)
		if got := nextStep(service, want, live, noon()); got != test.want {
			t.Errorf("%s: step %d, want %d", name, got, test.want)
		}
	}
	if got := nextStep(&S{}, want, nil, noon()); got != stepCreate {
		t.Errorf("no service: step %d, want a create", got)
	}
}
