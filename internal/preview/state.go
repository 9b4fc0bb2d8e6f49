package preview

import (
	"context"
	"log/slog"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

const maxHistory = 40

// summarize derives the state that the pull request is told of.
func (p *pass) summarize(ctx context.Context) {
	rec := &p.rec
	if delay := &rec.Delay; delay.Cloud && !delay.Lasting {
		lasting := delay.Since.Add(lastingDelay)
		if delay.Lasting = p.reached(lasting); !delay.Lasting {
			p.reportAt(lasting)
		}
	}
	event := ledger.Event{
		At: p.Now(), Commit: rec.Attempt.Commit, Attempt: rec.Attempt.Seq, Started: rec.Attempt.Started,
		State: stateOf(&rec.Preview), Reason: rec.Verdict.Reason,
	}
	if event.State == "" || event.State == rec.State && len(rec.History) > 0 && rec.History[len(rec.History)-1].Reason == event.Reason {
		return
	}
	if event.State == ledger.Failed && event.Reason == ledger.Deploy {
		event.Cause = causeOf(&rec.Preview)
	}
	rec.State, rec.StateSince = event.State, event.At
	rec.History = append(rec.History[max(0, len(rec.History)+1-maxHistory):], event)
	p.log(ctx, slog.LevelInfo, "preview is "+string(event.State), slog.String("commit", event.Commit), slog.String("reason", string(event.Reason)))
}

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

// stateOf returns "" for a pull request that has never been read.
func stateOf(p *ledger.Preview) ledger.State {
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

	some := func(state ledger.State) bool {
		return slices.ContainsFunc(p.Services, func(s ledger.Service) bool { return s.Attempt == p.Attempt.Seq && s.State == state })
	}
	unready := len(p.Services) == 0 ||
		slices.ContainsFunc(p.Services, func(s ledger.Service) bool { return s.Attempt != p.Attempt.Seq || s.State != ledger.Ready })
	switch {
	case !unready:
		return ledger.Ready
	case some(ledger.Failed), p.HookFailure() != nil:
		return ledger.Failed
	case p.Delay.Lasting && p.Delay.Cause == fault.AccountQuota:
		return ledger.Queued
	case p.Delay.Lasting && !p.Delay.Cause.Retryable():
		// Someone must act. Passes go on, and get through once they have.
		return ledger.Failed
	case p.Delay.Lasting, some(ledger.Waiting):
		return ledger.Waiting
	case some(ledger.Building):
		return ledger.Building
	case some(ledger.Queued):
		return ledger.Queued
	default:
		return ledger.Deploying
	}
}
