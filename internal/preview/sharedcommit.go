package preview

import (
	"cmp"
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
)

// GitHub shows every pull request the newest run on its commit, whoever's that
// is. So among the open pull requests that share a head, the run of the highest
// rank is kept newest. Whoever would hide that run, or finds it hidden, repeats it.

// rank orders the runs of different pull requests.
type rank int

const (
	rankNoPreview rank = iota
	// Approval ranks below success, so that a stranger cannot block a pull request
	// by proposing its commit from a fork.
	rankApproval
	rankSuccess
	rankRunning
	rankFailure
)

func rankOf(run CheckRun) rank {
	switch {
	case run.Conclusion == "":
		return rankRunning
	case run.Conclusion == "failure":
		return rankFailure
	case run.Conclusion == "action_required":
		return rankApproval
	case run.Conclusion == "success" && run.Number != 0:
		return rankSuccess
	default:
		return rankNoPreview
	}
}

func (r rank) passes() bool { return r == rankNoPreview || r == rankSuccess }

// hides reports whether showing newest misleads the pull request of run.
func hides(newest, run CheckRun) bool {
	shown, wanted := rankOf(newest), rankOf(run)
	return shown != wanted && (!shown.passes() || !wanted.passes())
}

// isOpenAt reports whether a pull request is open with commit as its head.
func isOpenAt(p *ledger.Preview, commit string) bool {
	return p.Pull.Open && p.Pull.Head == commit && !p.Verdict.Reason.Final()
}

// mayAffectOthers reports whether a commit's runs must be read before due is
// written. due is nil if there is nothing to write.
func mayAffectOthers(p *ledger.Preview, check *ledger.Check, due *CheckRun) bool {
	if due == nil {
		// A run that is left behind must not go on blocking others.
		blocks := check.Conclusion == "failure" || check.Conclusion == "action_required"
		return blocks && !isOpenAt(p, check.Commit)
	}
	// The run that a push starts lets nothing merge, so it saves the read until it ends.
	return due.Status != "in_progress" || due.Attempt == 1
}

// withRun returns runs, newest first, as they are once run is written.
func withRun(runs []CheckRun, run *CheckRun) []CheckRun {
	if run == nil {
		return runs
	}
	runs = slices.Clone(runs)
	if i := slices.IndexFunc(runs, func(r CheckRun) bool { return r.ID == run.ID }); i >= 0 {
		runs[i] = *run
		return runs
	}
	return slices.Insert(runs, 0, *run)
}

// byRank returns each pull request's newest run, the highest rank first.
func byRank(runs []CheckRun) (newest []CheckRun) {
	seen := map[int]bool{}
	for _, run := range runs {
		if !seen[run.Number] {
			seen[run.Number], newest = true, append(newest, run)
		}
	}
	slices.SortStableFunc(newest, func(a, b CheckRun) int { return cmp.Compare(rankOf(b), rankOf(a)) })
	return newest
}

// hiddenRun returns the run that should be the newest, if the newest hides it.
func (p *pass) hiddenRun(ctx context.Context, runs []CheckRun) (*CheckRun, error) {
	for _, run := range byRank(runs) {
		counts, err := p.runCounts(ctx, run)
		switch {
		case err != nil:
			return nil, err
		case counts && hides(runs[0], run):
			return &run, nil
		case counts:
			return nil, nil
		}
	}
	return nil, nil
}

// runCounts reports whether a run's pull request is still open at the run's commit.
func (p *pass) runCounts(ctx context.Context, run CheckRun) (bool, error) {
	if run.Number == 0 {
		return true, nil
	}
	if run.Number == p.at.Number {
		return isOpenAt(&p.rec.Preview, run.Commit), nil
	}
	other := p.at.WithNumber(run.Number)
	if record, err := p.Ledger.Get(ctx, other.Key); err == nil && record.Pull.Head != "" {
		return isOpenAt(&record.Preview, run.Commit), nil
	}
	// The record has expired, or is lost or damaged.
	pull, err := p.GitHub.Pull(ctx, other)
	return err == nil && pull.Open && pull.Head == run.Commit, fault.Ignore(err, fault.NotFound)
}

// putAmongOthers writes due, which may be nil, and leaves the right run newest.
// The hidden run is repeated before due is completed, so that the commit never
// passes in between.
func (p *pass) putAmongOthers(ctx context.Context, check *ledger.Check, due *CheckRun, runs []CheckRun) error {
	hidden, err := p.hiddenRun(ctx, withRun(runs, due))
	if err != nil {
		return err
	}
	if hidden == nil {
		return p.putOwnRun(ctx, check, due)
	}
	// The other pull request holds its own lease, and may be changing its run right now.
	p.auditSoon()
	hidden.ID = 0
	if hidden.Number == p.at.Number {
		return p.repeatOwnRun(ctx, check, due, *hidden)
	}
	if due != nil && due.ID == 0 {
		placeholder := *due
		placeholder.Check = report.Placeholder()
		if err := p.putOwnRun(ctx, check, &placeholder); err != nil {
			return err
		}
		due = &CheckRun{ID: check.ID, Number: due.Number, Commit: due.Commit, Attempt: due.Attempt, Check: due.Check}
	}
	if err := p.repeatOthersRun(ctx, *hidden); err != nil {
		return err
	}
	return p.putOwnRun(ctx, check, due)
}

func (p *pass) repeatOwnRun(ctx context.Context, check *ledger.Check, due *CheckRun, run CheckRun) error {
	if err := p.putOwnRun(ctx, check, due); err != nil {
		return err
	}
	if check.ID == 0 {
		return nil // The run of a new attempt is about to go on top.
	}
	return p.putOwnRun(ctx, check, &run)
}

// repeatOthersRun first asks the run's owner for an audit, from which the owner
// learns the new run's id even if this process dies.
func (p *pass) repeatOthersRun(ctx context.Context, run CheckRun) error {
	owner := p.at.WithNumber(run.Number)
	if err := p.Ledger.Wake(ctx, owner.Key, ledger.Note{Installation: owner.Installation, Audit: true}); err != nil {
		return err
	}
	p.others = append(p.others, Next{Key: owner.Key, Due: p.Now()})
	return p.putRun(ctx, run)
}

// completeAbandoned completes the runs of pull requests that have left the commit.
// A run can be repeated just after its owner has stopped tracking the commit.
func (p *pass) completeAbandoned(ctx context.Context, runs []CheckRun) error {
	for _, run := range runs {
		if run.Conclusion != "" || run.Number == p.at.Number {
			continue
		}
		counts, err := p.runCounts(ctx, run)
		if err == nil && !counts {
			run.Check = report.Superseded()
			err = p.putRun(ctx, run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// auditSoon schedules the audits that follow a write of unknown outcome.
func (p *pass) auditSoon() {
	published := &p.rec.Published
	published.AuditUntil = p.Now().Add(schedule.LandsWithin)
	published.AuditDue = ledger.Earliest(published.AuditDue, nextAudit(published.AuditUntil, p.Now()))
}
