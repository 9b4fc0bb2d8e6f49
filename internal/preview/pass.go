package preview

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// releaseTimeout bounds the last write of a pass, which is made even when the
// process is stopping.
const releaseTimeout = 5 * time.Second

// pass is one turn of work on one pull request, under its lease.
type pass struct {
	*Manager
	lease *ledger.Lease
	// rec is the working copy. Its inbox is as the pass found it.
	rec ledger.Record
	at  Target
	// others are pull requests that this pass made due.
	others []Next
	// wrote means that the pass wrote to GitHub.
	wrote bool
	// mayDeploy is false in an operator's command that lacks the server's settings.
	mayDeploy bool
	// read is this pass's read of the pull request, even if it was not acted on.
	read *ledger.Pull
	// restricted holds the services that this pass saw not to be public.
	restricted map[spec.Ref]bool
}

// Pass does what is due for one pull request, which may be nothing. The first
// Next is its own; any more are for pull requests that it woke. Trouble with
// GitHub or Google is recorded and scheduled, not returned: an error means that
// the ledger could not be used, and that the caller should try again.
//
// Of any number of calls for one due time, exactly one takes the lease and has run.
func (m *Manager) Pass(ctx context.Context, key ledger.Key) (_ []Next, ran bool, _ error) {
	if !m.announced.Load() {
		m.AnnounceSettings(ctx)
	}
	mayDeploy, err := m.MayDeploy(ctx)
	if err != nil {
		return nil, false, err
	}
	if !mayDeploy {
		if record, err := m.Ledger.Get(ctx, key); err != nil || !wantsRemoval(&record) {
			return nil, false, err
		}
	}
	lease, record, err := m.Ledger.Acquire(ctx, key, m.Replica, m.Lease)
	if err != nil {
		return nil, false, err
	}
	if lease == nil {
		record.Key = key
		return []Next{nextOf(&record)}, false, nil
	}
	p := &pass{Manager: m, lease: lease, rec: record.Clone(), at: Target{Key: key, Installation: record.Inbox.Installation}}
	p.mayDeploy, p.restricted = mayDeploy, map[spec.Ref]bool{}
	ctx, ended := m.Observer.Pass(ctx, &p.rec)
	defer ended(&p.rec.Preview)
	p.run(ctx)
	nexts, err := p.finish(ctx)
	return nexts, true, err
}

func (p *pass) run(ctx context.Context) {
	ctx, stop := p.keepAlive(ctx, p.lease.Renew)
	defer stop()
	rec := &p.rec
	predecessorDied, due := rec.Lease.Holder != "", rec.Due()
	if rec.Woken() || predecessorDied || p.reached(rec.DeployDue) {
		early := !rec.DeployDue.IsZero() && !p.reached(rec.DeployDue)
		rec.DeployDue = time.Time{}
		err := p.deploy(ctx)
		if p.mayDeploy {
			err = errors.Join(err, p.enforceAccess(ctx, err))
		}
		p.retry(ctx, err, early)
		if rec.Attempt.Seq > 0 && rec.State != ledger.Ready {
			rec.Attempt.Own += max(0, min(p.Now().Sub(due), p.Now().Sub(rec.Attempt.Started)))
		}
	}
	rec.ReportDue = time.Time{}
	p.summarize(ctx)
	p.report(ctx)
}

// finish is the one exit of a pass.
func (p *pass) finish(ctx context.Context) ([]Next, error) {
	if ctx.Err() == nil {
		p.rec.Handled = p.rec.Inbox.Wakes
	} else {
		p.deployIn(0)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	record, err := p.lease.Finish(ctx, p.rec.Preview)
	if lost(err) && p.wrote {
		// Our write may have landed on top of the new holder's.
		err = errors.Join(err, p.Ledger.Wake(ctx, p.at.Key, ledger.Note{Audit: true}))
	}
	if err != nil {
		return nil, err
	}
	return append([]Next{nextOf(&record)}, p.others...), nil
}

// deploy brings the cloud in line with the pull request.
func (p *pass) deploy(ctx context.Context) error {
	if p.at.Number == 0 {
		p.admitMergeGroups()
		return p.maintainCaches(ctx)
	}
	p.noteApp()
	if p.rec.Inbox.Listed.Private {
		p.noteVisibility(nil)
	}
	if err := p.adopt(ctx); err != nil {
		return err
	}
	destroyed := p.rec.Inbox.Has(ledger.VerbDestroy)
	// One that was acted on without a read of GitHub is still in the inbox.
	if destroyed && !p.rec.Owns() && p.rec.Delay.Count == 0 {
		p.rec.Hooks.Left = nil // The operator has seen to it.
	}
	if !p.mayDeploy {
		return p.removeOnly(ctx)
	}
	goal, err := p.judge(ctx)
	if err != nil {
		return p.withoutVerdict(ctx, err, destroyed)
	}
	reason := p.rec.Verdict.Reason
	if reason.Removes() {
		return p.tearDown(ctx)
	}
	if goal != nil || p.rec.Owns() {
		p.deployAt(p.rec.ExpiresAt())
	}
	if goal == nil {
		return p.leaveRunning(ctx)
	}
	return p.rollOut(ctx, goal)
}

// withoutVerdict does what can be done when GitHub gave no answer to act on,
// which is mostly nothing.
func (p *pass) withoutVerdict(ctx context.Context, err error, destroyed bool) error {
	rec, again := &p.rec, error(readError{err})
	if errors.Is(err, errUndecided) {
		again = nil
	}
	switch {
	case p.stillOver():
		// A teardown that was decided on a good read needs no further one.
		if rec.Verdict.Reason != ledger.Closed || len(rec.Inbox.Commands) == 0 {
			again = nil
		}
	case destroyed:
		// The command stays in the inbox, to be tied to the head once that is read.
		rec.Verdict = ledger.Verdict{Reason: ledger.Stopped}
	case rec.Unverified() && fault.Is(err, fault.NotFound) && !rec.Delay.Since.IsZero() && p.Now().Sub(rec.Delay.Since) > ledger.UnverifiedLife:
		// If it is open after all, the sweep's listing brings it back.
		rec.Verdict, again = ledger.Verdict{Reason: ledger.Closed}, nil
	default:
		return again
	}
	return errors.Join(p.tearDown(ctx), again)
}

// stillOver reports whether the pull request was seen to be over, and nothing
// has hinted otherwise since.
func (p *pass) stillOver() bool {
	announced := p.rec.Inbox.Announced
	return p.rec.Verdict.Reason.Final() && (announced == nil || announced.Seq <= p.rec.Confirmed || !announced.Open)
}

// readError marks trouble with learning what is wanted, as opposed to doing it.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// retry records how deploying ended and, after an error, when to go on. A try
// that an event brought forward does not lengthen the wait.
func (p *pass) retry(ctx context.Context, err error, early bool) {
	delay := &p.rec.Delay
	if err == nil {
		if !retryingRollout(p.rec.Services) {
			*delay = ledger.Delay{}
		}
		return
	}
	_, reading := errors.AsType[readError](err)
	if delay.Since.IsZero() || delay.Cloud == reading {
		*delay = ledger.Delay{Since: p.Now(), Cloud: !reading}
	}
	cause := fault.Of(err)
	delay.Cause, delay.Message = cause.Cause, report.Excerpt(cause.Message)
	for _, each := range separate(err) {
		p.deployAt(p.clock().RetryTime(fault.Of(each), delay.Count))
	}
	if !early || delay.Count == 0 {
		delay.Count++
	}
	p.log(ctx, slog.LevelWarn, "deploying will be tried again", slog.Any("error", err), slog.Time("due", p.rec.DeployDue))
}

// separate undoes errors.Join, so that one service's long wait is not another's.
func separate(err error) (each []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	for _, inner := range joined.Unwrap() {
		each = append(each, separate(inner)...)
	}
	return each
}

// save stores the working copy. It comes before every effect: to name what the
// effect may create, and to prove that the lease is still ours.
func (p *pass) save(ctx context.Context) error { return p.lease.Save(ctx, p.rec.Preview) }

func (p *pass) reached(due time.Time) bool { return !due.IsZero() && !due.After(p.Now()) }

func (p *pass) deployAt(due time.Time) { p.rec.DeployDue = ledger.Earliest(p.rec.DeployDue, due) }

func (p *pass) deployIn(wait time.Duration) { p.deployAt(p.Now().Add(wait)) }

func (p *pass) reportAt(due time.Time) { p.rec.ReportDue = ledger.Earliest(p.rec.ReportDue, due) }

func (p *pass) log(ctx context.Context, level slog.Level, message string, attrs ...slog.Attr) {
	if p.Log.Enabled(ctx, level) {
		attrs = append(attrs, slog.String("record", p.at.String()), slog.String("repository", p.rec.Pull.Repository), slog.Int("pr", p.at.Number),
			slog.String("delivery", p.rec.Inbox.Delivery.ID))
		p.Log.LogAttrs(ctx, level, message, attrs...)
	}
}

func lost(err error) bool { return errors.Is(err, ledger.ErrLeaseLost) }
