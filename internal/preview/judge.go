package preview

import (
	"context"
	"errors"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/control"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

// errUndecided means that what was read cannot be acted on yet. Whoever returns
// it has scheduled another look.
var errUndecided = errors.New("undecided until the next read")

// goal is a config that is to be deployed.
type goal struct {
	file *config.File
	rule config.Rule
	// only is nil, or the services that `paths` chose.
	only []string
	plan config.Plan
}

// judge observes the pull request and its config, and records a verdict. It
// returns a goal if the verdict is to deploy. The read and its verdict enter
// the record together or not at all, so that a report never pairs a new commit
// with an old verdict.
func (p *pass) judge(ctx context.Context) (*goal, error) {
	pull, gone, err := p.readPull(ctx)
	if err != nil {
		return nil, err
	}
	if gone != ledger.Deploy {
		p.rec.Verdict = ledger.Verdict{Reason: gone}
		return nil, nil
	}
	p.noteVisibility(&pull)
	trust, since := weigh(&p.rec, pull, p.Now())
	if trust != trusted {
		p.deployIn(schedule.PollInterval(p.Now().Sub(since), 20*time.Second))
	}
	if trust == outdated {
		return nil, errUndecided
	}

	next := p.rec.Clone()
	believe(&next, pull, trust, p.Now())
	goal, err := p.deliberate(ctx, &next, trust)
	if err != nil {
		return nil, err
	}
	if reason := next.Verdict.Reason; trust == doubted && reason.Removes() && reason != ledger.Stopped && !p.rec.Verdict.Reason.Removes() {
		return nil, errUndecided
	}
	next.DeployDue, next.Config, next.Settings = p.rec.DeployDue, p.rec.Config, p.Fingerprint
	p.rec = next
	// A repository that does not use previews gets no checks, nor does a pull
	// request that was idle when we came.
	if next.HasReported || next.Verdict.Reason == ledger.NoConfig && next.Config.Expected && p.Now().Before(next.ExpiresAt()) {
		p.rec.Published.OweCheck(next.Attempt.Commit, next.Attempt.Seq)
	}
	return goal, nil
}

// deliberate gathers what else the verdict on next depends on, and decides.
func (p *pass) deliberate(ctx context.Context, next *ledger.Record, trust trust) (*goal, error) {
	in := situation{now: p.Now(), allowed: p.Owners.Allow(next.Pull.Repository), forksRun: p.ForkAccount != ""}
	goal := &goal{rule: p.Policy.Rule(next.Pull.Repository)}
	if in.allowed && next.Pull.Open {
		var err error
		if in.config, err = p.readConfig(ctx, next.Pull); err != nil {
			return nil, p.stopWithoutConfig(ctx, next, trust, err)
		}
		if goal.file = in.config.file; goal.file != nil {
			goal.only, in.untouched = p.selectServices(ctx, next, goal.file)
			goal.plan, in.config.problems = p.render(next, goal)
		}
		next.Options = options(next.Options, in.config, goal)
		if next.Options.Page = ""; p.DashboardURL != "" {
			next.Options.Page = p.DashboardURL + plan.PagePath(next.Key)
		}
		if goal.plan.SignIn {
			next.Options.SharePage = p.Gateway.BotURL + plan.SharePath(next.Key)
		}
		if err := p.recallRemoval(ctx, next, in.config); err != nil {
			return nil, err
		}
	}
	if in.allowed {
		p.applyCommands(ctx, next, trust)
	}
	conclude(next, decide(next, in), in.now)
	if awaitsFiles(next, goal.file) {
		return nil, errUndecided
	}
	if reason := next.Verdict.Reason; reason != ledger.Deploy && reason != ledger.AtCap {
		return nil, nil
	}
	return goal, nil
}

func (p *pass) applyCommands(ctx context.Context, next *ledger.Record, trust trust) {
	commands := control.Commands{GitHub: p.GitHub, Clock: p.clock(), Log: p.Log, ForksRun: p.ForkAccount != ""}
	headKnown := trust == trusted || next.Inbox.Announced.Head == next.Pull.Head
	p.deployAt(commands.Apply(ctx, p.at, next, headKnown))
}

// stopWithoutConfig records the verdicts that need no config: a stop and an
// expiry. If neither applies, it returns readErr.
func (p *pass) stopWithoutConfig(ctx context.Context, next *ledger.Record, trust trust, readErr error) error {
	if next.Inbox.Has(ledger.VerbStop) || next.Inbox.Has(ledger.VerbDestroy) {
		p.applyCommands(ctx, next, trust)
	}
	// A waiting command may be one that extends the preview.
	expired := next.Options.TTL > 0 && p.reached(next.ExpiresAt()) && len(next.Inbox.Commands) == 0
	switch {
	case next.HasReported && next.Controls.Stopped == next.Pull.Head:
		conclude(next, ledger.Verdict{Reason: ledger.Stopped}, p.Now())
		if len(next.Inbox.Commands) > 0 {
			p.deployIn(time.Minute) // A command may be waiting for the config.
		}
	case expired && next.Owns():
		conclude(next, ledger.Verdict{Reason: ledger.Expired}, p.Now())
	default:
		return readErr
	}
	return nil
}

// readPull reads the pull request, or learns that its repository is out of our
// hands. That takes the sweep's word that two complete listings omitted it, and
// a direct read that agrees; a 404 alone proves nothing.
func (p *pass) readPull(ctx context.Context) (_ ledger.Pull, gone ledger.Reason, _ error) {
	unlisted := p.rec.Inbox.Unlisted
	if !unlisted && p.at.Installation != 0 {
		pull, err := p.GitHub.Pull(ctx, p.at)
		if !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Refused) {
			return pull, "", err
		}
	}
	// A transfer or a reinstall moves a repository to another installation.
	installation, err := p.GitHub.Locate(ctx, p.at.Repo)
	switch {
	case unlisted && fault.Is(err, fault.NotFound):
		return ledger.Pull{}, ledger.Uninstalled, nil
	case err != nil:
		return ledger.Pull{}, "", err
	}
	if p.at.Installation != installation.ID && !unlisted {
		if err := p.Ledger.Wake(ctx, p.at.Key, ledger.Note{Installation: installation.ID}); err != nil {
			return ledger.Pull{}, "", err
		}
	}
	p.at.Installation = installation.ID
	if unlisted && !p.Owners.Allow(installation.Account) {
		return ledger.Pull{}, ledger.NotOwner, nil
	}
	pull, err := p.GitHub.Pull(ctx, p.at)
	return pull, "", err
}

// believe makes a read the record's view of the pull request.
func believe(rec *ledger.Record, pull ledger.Pull, trust trust, now time.Time) {
	known, event := rec.Pull, rec.Inbox.Announced
	if event != nil && trust == trusted {
		rec.Confirmed = event.Seq
	}
	if !pull.Equal(known.Facts) {
		rec.PullChanged = now
	}
	if pull.UpdatedAt.Before(known.UpdatedAt) && pull.Equal(known.Facts) {
		pull.UpdatedAt = known.UpdatedAt
	}
	rec.Pull = pull
	if !pull.Open {
		rec.Controls.Share = ""
	}

	leftOut := rec.Verdict.Reason.Filtered() || rec.Verdict.Reason == ledger.Idle
	switch {
	case known.Head == "" && event == nil:
		// The sweep found it, perhaps a year after anyone touched it.
		rec.ActiveAt = pull.UpdatedAt
	case pull.Head != known.Head || pull.Open && !known.Open:
		rec.ActiveAt = now
		if rec.Controls.Stopped != "" {
			// A fork's author must not be able to undo a stop.
			rec.Controls.Approved, rec.Controls.Pinned = "", nil
		}
		rec.Controls.Stopped, rec.Controls.Reply = "", ledger.Reply{}
	case leftOut && !pull.Equal(known.Facts):
		rec.ActiveAt = now
	}
	if pull.Head != rec.Attempt.Commit && (pull.Open || known.Open || rec.Attempt.Seq == 0) {
		rec.BeginAttempt("", now)
	}
}

// conclude records a verdict.
func conclude(rec *ledger.Record, verdict ledger.Verdict, now time.Time) {
	before, after := rec.Verdict.Reason, verdict.Reason
	if after == ledger.Deploy && before == ledger.AtCap {
		return // Only a slot ends the wait.
	}
	if after == ledger.Deploy && before != ledger.Deploy && rec.State != "" {
		rec.BeginAttempt(rec.Attempt.RequestID, now)
	}
	if !after.Final() && after != ledger.NoConfig && after != ledger.Idle {
		rec.HasReported = true
	}
	rec.Verdict = verdict
}
