package preview

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// deployingGrace and removingGrace are how long those states must last to
	// be worth a write.
	deployingGrace = time.Second
	removingGrace  = 10 * time.Second
	// maxFinalFailures is how often a report on a pull request that is over is
	// refused before it is given up.
	maxFinalFailures = 5
)

// report makes the pull request show the record. It comes after deploying and
// has its own due time, so no GitHub write holds up a deploy or a teardown.
func (p *pass) report(ctx context.Context) {
	if p.rec.Verdict.Reason == ledger.Uninstalled || p.at.Installation == 0 {
		return
	}
	published := &p.rec.Published
	if published.Writing || p.rec.Inbox.Audits > published.Audits {
		published.AuditDue, published.AuditUntil = p.Now(), p.Now().Add(landsWithin)
		published.Audits = p.rec.Inbox.Audits
	}
	audit := p.reached(published.AuditDue)

	// The link comes first; the rest is less urgent.
	errs := []error{p.publishComment(ctx, audit)}
	published.Writing = p.unsure

	var retry time.Time
	answered := true
	for _, err := range errs {
		if err == nil {
			continue
		}
		cause := fault.Of(err)
		due := p.retryTime(cause, published.Failures)
		if cause.Kind == fault.Refused || cause.Kind == fault.NotFound {
			// A lock, an archive or a missing permission: a person must lift it.
			due = p.Now().Add(p.backoff(published.Failures, 30*time.Second, time.Hour))
			if p.rec.Verdict.Reason.Final() && published.Failures >= maxFinalFailures {
				continue
			}
		} else {
			answered = false
		}
		retry = ledger.Earliest(retry, due)
	}
	if err := errors.Join(errs...); err != nil {
		published.Failures++
		p.log(ctx, slog.LevelWarn, "could not report in the pull request", slog.Any("error", err), slog.Time("due", retry))
	} else {
		published.Failures = 0
	}
	if audit && answered {
		published.AuditDue = nextAudit(published.AuditUntil, p.Now())
	}
	p.reportAt(retry)
	if !p.reached(published.AuditDue) {
		p.reportAt(published.AuditDue)
	}
}

// nextAudit returns a time soon after a write of unknown outcome, then the end
// of the window in which it could land, then never.
func nextAudit(until, now time.Time) time.Time {
	for _, due := range []time.Time{until.Add(-landsWithin + 10*time.Second), until.Add(-landsWithin + time.Minute), until} {
		if due.After(now) {
			return due
		}
	}
	return time.Time{}
}

// publish makes one write to GitHub. The ledger first learns that a write is on
// its way, so that a crash leads to an audit and not to a duplicate.
func (p *pass) publish(ctx context.Context, write func() error) error {
	if !p.wrote {
		p.rec.Published.Writing = true
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if err := p.lease.Check(); err != nil {
		return err
	}
	p.wrote = true
	err := write()
	p.unsure = p.unsure || fault.Is(err, fault.Transient)
	return err
}

// fleeting reports whether the state is too young to be worth a write, and
// schedules the report for when it is not.
func (p *pass) fleeting() bool {
	var grace time.Duration
	switch {
	case p.rec.State == ledger.Deploying:
		grace = deployingGrace
	case p.rec.Verdict.Reason.Removes() && p.rec.Owns():
		grace = removingGrace
	default:
		return false
	}
	due := p.rec.StateSince.Add(grace)
	if p.reached(due) {
		return false
	}
	p.reportAt(due)
	return true
}

func fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
