package engine

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	maxHistory = 40
	// lastingDelay is when the author is told what a preview is waiting for.
	lastingDelay = 10 * time.Second
)

// outcome is what one pass learned of a service. The zero value means nothing new.
type outcome struct {
	// live is the service as it was read when its name was claimed.
	live *spec.Live
	// image is the phase of the service's images. Once it is Ready, pinned is the spec with their digests.
	image  component.Phase
	pinned spec.Service
	// staleImage means that a moving tag still holds the previous commit's image.
	staleImage bool
	// rollout is the phase of the service itself, if its want was applied.
	applied bool
	rollout component.Phase
	// unreachable means that a binding, or the gateway's way to its services, does not work yet.
	unreachable bool
}

func (e *Engine) outcome(role string) *outcome {
	if e.outcomes[role] == nil {
		e.outcomes[role] = &outcome{}
	}
	return e.outcomes[role]
}

// Summarize derives the preview's state from this pass's results, and adds a change
// to the history. It returns when the state would change by time alone.
func (e *Engine) Summarize(ctx context.Context, timing ledger.Timing) (again time.Time) {
	rec := e.rec
	if !wasReady(rec) {
		rec.Attempt.Timing = rec.Attempt.Timing.With(timing)
	}
	if delay := &rec.Delay; delay.Cloud && !delay.Lasting {
		if delay.Lasting = e.Clock.Since(delay.Since) >= lastingDelay; !delay.Lasting {
			again = delay.Since.Add(lastingDelay)
		}
	}
	e.deriveServiceStates()
	event := ledger.Event{
		At: e.Clock.Now(), Commit: rec.Attempt.Commit, Attempt: rec.Attempt.Seq, Started: rec.Attempt.Started,
		State: previewState(&rec.Preview), Reason: rec.Verdict.Reason,
	}
	sameReason := len(rec.History) > 0 && rec.History[len(rec.History)-1].Reason == event.Reason
	if event.State == "" || event.State == rec.State && sameReason {
		return again
	}
	if event.State == ledger.Failed && event.Reason == ledger.Deploy {
		event.Cause = causeOf(&rec.Preview)
	}
	rec.State, rec.StateSince = event.State, event.At
	rec.History = append(rec.History[max(0, len(rec.History)+1-maxHistory):], event)
	e.Log.LogAttrs(ctx, slog.LevelInfo, "preview is "+string(event.State),
		slog.String("commit", event.Commit), slog.String("reason", string(event.Reason)))
	return again
}

// wasReady reports whether the attempt has been ready. From then on its timing is
// final, so a later repair of drift does not count.
func wasReady(rec *ledger.Record) bool {
	return slices.ContainsFunc(rec.History, func(e ledger.Event) bool {
		return e.Attempt == rec.Attempt.Seq && e.State == ledger.Ready
	})
}

func (e *Engine) deriveServiceStates() {
	for i := range e.rec.Services {
		s := &e.rec.Services[i]
		s.State = serviceState(s, e.outcome(s.Name))
	}
}

// serviceState derives one service's state from its last state and this pass's outcome.
func serviceState(s *ledger.Service, o *outcome) ledger.State {
	servesHead := s.State == ledger.Ready
	if o.applied {
		servesHead = o.rollout == component.Ready
	}
	switch {
	case s.Failure != nil:
		return ledger.Failed
	case o.image == component.Waiting:
		return ledger.Waiting
	case o.image == component.Queued:
		return ledger.Queued
	case o.image == component.Building:
		return ledger.Building
	case o.staleImage && (servesHead || !o.applied && s.State == ledger.Waiting):
		return ledger.Waiting
	case servesHead && s.Revision != "" && !o.unreachable:
		return ledger.Ready
	case servesHead || o.image == component.Ready || s.State == ledger.Failed:
		return ledger.Deploying
	default:
		return s.State // This pass learned nothing new.
	}
}

// previewState derives the one word by which a preview is announced. It returns ""
// for a pull request that has never been read.
func previewState(p *ledger.Preview) ledger.State {
	reason := p.Verdict.Reason
	switch {
	case p.Attempt.Seq == 0:
		return ""
	case reason.Removes() && p.Owns(), reason == ledger.NeedsApproval:
		return ledger.Waiting
	case reason.Filtered(), reason == ledger.NoForks, reason.Removes() && !p.HasReported:
		return ledger.Skipped
	case reason.Removes():
		return ledger.Removed
	case reason == ledger.BadConfig:
		return ledger.Failed
	case reason == ledger.AtCap:
		return ledger.Queued
	}

	count := func(state ledger.State) (n int) {
		for i := range p.Services {
			if s := &p.Services[i]; s.Attempt == p.Attempt.Seq && s.State == state {
				n++
			}
		}
		return n
	}
	switch {
	case len(p.Services) > 0 && count(ledger.Ready) == len(p.Services):
		return ledger.Ready
	case count(ledger.Failed) > 0, p.HookFailure() != nil:
		return ledger.Failed
	case p.Delay.Lasting && p.Delay.Cause == fault.AccountQuota:
		return ledger.Queued
	case p.Delay.Lasting && !p.Delay.Cause.Retryable():
		// Someone must act. Passes go on, and get through once they have.
		return ledger.Failed
	case p.Delay.Lasting, count(ledger.Waiting) > 0:
		return ledger.Waiting
	case count(ledger.Building) > 0:
		return ledger.Building
	case count(ledger.Queued) > 0:
		return ledger.Queued
	default:
		return ledger.Deploying
	}
}

// causeOf returns why a preview failed.
func causeOf(p *ledger.Preview) fault.Cause {
	if failure := p.HookFailure(); failure != nil {
		return failure.Cause
	}
	for i := range p.Services {
		if failure := p.Services[i].Failure; failure != nil {
			return failure.Cause
		}
	}
	return p.Delay.Cause
}
