package preview

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

const (
	// deployingGrace and removingGrace are how long those states must last to
	// be worth a write.
	deployingGrace = time.Second
	removingGrace  = 10 * time.Second
	// queuedGrace outlasts the short wait that every build has for its machine.
	queuedGrace = 3 * time.Second
	// maxFinalRefusals is how often a report on a pull request that is over is
	// refused before it is given up.
	maxFinalRefusals = 5
)

// report makes the pull request show the record. It comes after deploying and
// has its own due time, so no GitHub write holds up a deploy or a teardown.
func (p *pass) report(ctx context.Context) {
	if p.rec.Verdict.Reason == ledger.Uninstalled || p.at.Installation == 0 {
		return
	}
	published := &p.rec.Published
	if published.Writing || p.rec.Inbox.Audits > published.Audits {
		published.AuditDue, published.AuditUntil = p.Now(), p.Now().Add(schedule.LandsWithin)
		published.Audits, published.Refusals = p.rec.Inbox.Audits, nil
	}
	p.auditing = p.reached(published.AuditDue)
	began := p.Now()

	// The link comes first; the rest is less urgent.
	var retry time.Time
	for _, part := range []part{
		{"comment", (*pass).publishComment}, {"check", (*pass).publishChecks},
		{"deployment", (*pass).publishDeployments}, {"reaction", (*pass).publishReactions},
	} {
		if err := p.publishPart(ctx, part); err != nil {
			retry = ledger.Earliest(retry, p.clock().RetryTime(fault.Of(err), published.Failures))
			p.log(ctx, slog.LevelWarn, "could not publish the "+part.name, slog.Any("error", err), slog.Time("due", retry))
		}
	}
	published.Writing = p.unsure
	if !retry.IsZero() {
		if p.auditing {
			published.AuditDue = began
		}
		published.Failures++
		p.reportAt(retry)
		return
	}
	published.Failures = 0
	if p.auditing {
		published.AuditDue = nextAudit(published.AuditUntil, began)
	}
	p.reportAt(published.AuditDue)
}

// part is one thing that a pull request shows. When told to audit, it reads
// GitHub before it believes the record.
type part struct {
	name    string
	publish func(p *pass, ctx context.Context, audit bool) error
}

// publishPart returns only errors that time will mend. What GitHub refuses is
// tried again when the state changes, and otherwise ever more rarely.
func (p *pass) publishPart(ctx context.Context, part part) error {
	published := &p.rec.Published
	refusal := ledger.Refusal{Part: part.name}
	if i := slices.IndexFunc(published.Refusals, func(r ledger.Refusal) bool { return r.Part == part.name }); i >= 0 {
		refusal = published.Refusals[i]
		if refusal.At.After(p.rec.StateSince) && !p.reached(refusal.Until) {
			p.reportAt(refusal.Until)
			return nil
		}
		published.Refusals = slices.Delete(published.Refusals, i, i+1)
	}
	// What happened while it was refused is not known.
	err := part.publish(p, ctx, p.auditing || refusal.Count > 0)
	if err == nil || fault.Ignore(err, fault.Refused, fault.NotFound) != nil {
		return err
	}
	refusal.At, refusal.Until = p.Now().Add(time.Nanosecond), p.Now().Add(p.clock().Backoff(refusal.Count, 30*time.Second, 15*time.Minute))
	if refusal.Count++; refusal.Count > maxFinalRefusals && (p.rec.Verdict.Reason.Final() || p.at.Number == 0) {
		refusal.Until = time.Time{}
	}
	published.Refusals = append(published.Refusals, refusal)
	p.reportAt(refusal.Until)
	p.log(ctx, slog.LevelWarn, "GitHub refuses the "+part.name, slog.Any("error", err), slog.Time("due", refusal.Until))
	return nil
}

// nextAudit returns a time soon after a write of unknown outcome, then the end
// of the window in which it could land, then never.
func nextAudit(until, now time.Time) time.Time {
	for _, due := range []time.Time{until.Add(-schedule.LandsWithin + 10*time.Second), until.Add(-schedule.LandsWithin + time.Minute), until} {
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
	case p.rec.State == ledger.Deploying, p.rec.State == ledger.Building:
		grace = deployingGrace
	case p.rec.State == ledger.Queued && p.rec.Verdict.Reason == ledger.Deploy && !p.rec.Delay.Lasting:
		grace = queuedGrace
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
