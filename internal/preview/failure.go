package preview

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/publish"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
)

// failure makes a failure fit to be stored, and asks for its logs.
func (p *pass) failure(failure ledger.Failure) *ledger.Failure {
	failure.Message, failure.At = report.Excerpt(failure.Message), p.Now()
	if report.HasLogs(&failure) {
		failure.LogsDue = failure.At.Add(publish.FirstLogLook)
	}
	return &failure
}

func (p *pass) fail(service *ledger.Service, failure ledger.Failure) {
	service.State, service.Failure = ledger.Failed, p.failure(failure)
	endRetries(service)
}

// refusal sorts the error of a write that runs something as an account into a
// failure that a person must fix, or an error to try again after.
func (p *pass) refusal(err error, account string) (*ledger.Failure, error) {
	e := fault.Of(err)
	if e.Kind != fault.Refused && e.Cause != fault.Propagation {
		return nil, err
	}
	cause := p.allowForSpread(e.Cause, account)
	if cause.Retryable() {
		return nil, &fault.Error{Kind: fault.Throttled, Cause: cause, Message: e.Message}
	}
	return p.failure(ledger.Failure{Cause: cause, Message: e.Message}), nil
}

// retryLater schedules another try after a rollout or a build that failed for a
// passing cause.
func (p *pass) retryLater(service *ledger.Service, cause fault.Cause, message string) error {
	if service.RetryAt.IsZero() {
		service.RetryAt = p.Now().Add(p.clock().Backoff(service.Retries, 2*time.Second, 2*schedule.MaxBackoff))
		service.Retries++
	}
	return &fault.Error{Kind: fault.Throttled, Cause: cause, Message: message, RetryAt: service.RetryAt}
}

func endRetries(service *ledger.Service) { service.Retries, service.RetryAt = 0, time.Time{} }

// retryingRollout keeps a delay in the comment from one try to the next.
func retryingRollout(services []ledger.Service) bool {
	return slices.ContainsFunc(services, func(s ledger.Service) bool { return s.Retries > 0 })
}
