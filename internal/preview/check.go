package preview

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

// maxChecks bounds the runs that are owed while GitHub refuses them.
const maxChecks = 100

// oweCheck notes that a commit must end in a completed check. A completed run
// cannot be reopened, so a new attempt after one gets a new run.
func oweCheck(published *ledger.Published, commit string, attempt int) {
	i := slices.IndexFunc(published.Checks, func(c ledger.Check) bool { return c.Commit == commit })
	switch {
	case i < 0:
		published.Checks = append(published.Checks[max(0, len(published.Checks)+1-maxChecks):], ledger.Check{Commit: commit, Attempt: attempt})
	case published.Checks[i].Attempt == attempt:
	case published.Checks[i].Conclusion != "":
		published.Checks[i] = ledger.Check{Commit: commit, Attempt: attempt}
	default:
		published.Checks[i].Attempt, published.Checks[i].Hash = attempt, ""
	}
}

// publishChecks brings the head's check up to date and completes the others.
func (p *pass) publishChecks(ctx context.Context, audit bool) error {
	published := &p.rec.Published
	for i := len(published.Checks) - 1; i >= 0; i-- {
		check := &published.Checks[i]
		if audit {
			if err := p.auditCheck(ctx, check); err != nil {
				return err
			}
		}
		if err := p.publishCheck(ctx, check); err != nil {
			return err
		}
	}
	if published.AuditDue.IsZero() && !p.unsure {
		published.Checks = slices.DeleteFunc(published.Checks, func(c ledger.Check) bool { return c.Commit != p.rec.Attempt.Commit })
	}
	return nil
}

func (p *pass) publishCheck(ctx context.Context, check *ledger.Check) error {
	want, replaces := report.Superseded(), false
	if p.at.Number == 0 {
		want = report.MergeQueue()
	} else if check.Commit == p.rec.Attempt.Commit {
		want = report.CheckOf(&p.rec.Preview)
		// What became of a commit stands when its preview is later removed.
		replaces = !p.rec.Verdict.Reason.Removes()
	}
	hash := checkHash(want)
	if hash == check.Hash || check.Conclusion != "" && (want.Conclusion == "" || !replaces) || want.Conclusion == "" && p.fleeting() {
		return nil
	}
	run := CheckRun{ID: check.ID, Commit: check.Commit, Attempt: check.Attempt, Check: want}
	return p.publish(ctx, func() (err error) {
		if run.ID, err = p.GitHub.PutCheck(ctx, p.at, run); err == nil {
			check.ID, check.Hash, check.Conclusion = run.ID, hash, want.Conclusion
		}
		return err
	})
}

// auditCheck learns which run GitHub shows for a commit, which is the newest,
// and completes any that an unknown outcome left behind.
func (p *pass) auditCheck(ctx context.Context, check *ledger.Check) error {
	runs, err := p.GitHub.Checks(ctx, p.at, check.Commit)
	if err != nil {
		return err
	}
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
		if err := p.publish(ctx, func() error { _, err := p.GitHub.PutCheck(ctx, p.at, run); return err }); err != nil {
			return err
		}
	}
	return nil
}

func checkHash(check report.Check) string {
	return fingerprint(check.Status + "\n" + check.Conclusion + "\n" + check.Title + "\n" + check.Summary)
}
