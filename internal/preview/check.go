package preview

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// publishChecks brings the head's check up to date and completes the others.
func (p *pass) publishChecks(ctx context.Context, audit bool) error {
	published := &p.rec.Published
	for i := len(published.Checks) - 1; i >= 0; i-- {
		check := &published.Checks[i]
		if err := p.publishCheck(ctx, check, audit); err != nil {
			return err
		}
	}
	if published.AuditDue.IsZero() && !p.unsure {
		published.Checks = slices.DeleteFunc(published.Checks, func(c ledger.Check) bool { return c.Commit != p.rec.Attempt.Commit })
	}
	return nil
}

// dueRun returns the run that a commit's check should be, or nil if it needs no write.
func (p *pass) dueRun(check *ledger.Check) *CheckRun {
	want, replaces := report.Superseded(), false
	if p.at.Number == 0 {
		want = report.MergeQueue()
	} else if check.Commit == p.rec.Attempt.Commit {
		want = report.CheckOf(&p.rec.Preview)
		// What became of a commit stands when its preview is later removed.
		replaces = !p.rec.Verdict.Reason.Removes()
	}
	running := want.Conclusion == ""
	stands := check.Conclusion != "" && (running || !replaces)
	if checkHash(want) == check.Hash || stands || running && p.fleeting() {
		return nil
	}
	return &CheckRun{ID: check.ID, Number: p.at.Number, Commit: check.Commit, Attempt: check.Attempt, Check: want}
}

// publishCheck writes one commit's run, without hiding another pull request's.
func (p *pass) publishCheck(ctx context.Context, check *ledger.Check, audit bool) error {
	if due := p.dueRun(check); !audit && !mayAffectOthers(&p.rec.Preview, check, due) {
		return p.putOwnRun(ctx, check, due)
	}
	runs, err := p.GitHub.Checks(ctx, p.at, check.Commit)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(slices.Clone(runs), func(run CheckRun) bool { return run.Number != p.at.Number })
	// Another pull request may have repeated our run.
	repeated := check.ID != 0 && len(own) > 0 && own[0].ID > check.ID
	if audit || repeated {
		if err := p.auditCheck(ctx, check, own); err != nil {
			return err
		}
	}
	due := p.dueRun(check)
	if err := p.putAmongOthers(ctx, check, due, runs); err != nil {
		return err
	}
	if due != nil && due.ID == 0 && due.Conclusion != "" {
		// Another pull request may have created a run between our read and our write.
		if runs, err = p.GitHub.Checks(ctx, p.at, check.Commit); err != nil {
			p.auditSoon()
			return err
		}
		return p.putAmongOthers(ctx, check, nil, runs)
	}
	if audit {
		return p.completeAbandoned(ctx, runs)
	}
	return nil
}

// putOwnRun writes a run, unless it is nil, and records it as the commit's check.
func (p *pass) putOwnRun(ctx context.Context, check *ledger.Check, run *CheckRun) error {
	if run == nil {
		return nil
	}
	return p.publish(ctx, func() error {
		id, err := p.GitHub.PutCheck(ctx, p.at, *run)
		if err == nil {
			check.ID, check.Hash, check.Conclusion = id, checkHash(run.Check), run.Conclusion
		}
		return err
	})
}

// putRun writes a run that the record does not track.
func (p *pass) putRun(ctx context.Context, run CheckRun) error {
	return p.publish(ctx, func() error {
		_, err := p.GitHub.PutCheck(ctx, p.at.WithNumber(run.Number), run)
		return err
	})
}

// auditCheck takes the newest of the pull request's runs as the commit's check,
// and completes the older ones.
func (p *pass) auditCheck(ctx context.Context, check *ledger.Check, runs []CheckRun) error {
	*check = ledger.Check{Commit: check.Commit, Attempt: check.Attempt}
	if len(runs) == 0 {
		return nil
	}
	// A first attempt may follow a lost ledger, which counted differently.
	newest := runs[0]
	if newest.Conclusion == "" || newest.Attempt == check.Attempt || check.Attempt == 1 || check.Commit != p.rec.Attempt.Commit {
		check.ID, check.Hash, check.Conclusion = newest.ID, checkHash(newest.Check), newest.Conclusion
	}
	for _, run := range runs[1:] {
		if run.Conclusion != "" {
			continue
		}
		run.Check = report.Superseded()
		if err := p.putRun(ctx, run); err != nil {
			return err
		}
	}
	return nil
}

func checkHash(check report.Check) string {
	return spec.Fingerprint(check.Status + "\n" + check.Conclusion + "\n" + check.Title + "\n" + check.Summary)
}
