package preview

import (
	"errors"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
)

// readError marks trouble with learning what is wanted, as opposed to doing it.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// recordDelay stores how deploying ended. After an error, it returns when to try
// again. A try that an event brought forward is early, and does not lengthen the wait.
func recordDelay(rec *ledger.Record, clock schedule.Clock, err error, early bool) (retry time.Time) {
	delay := &rec.Delay
	if err == nil {
		// Between two tries of a rollout, the comment goes on showing the delay.
		if !slices.ContainsFunc(rec.Services, func(s ledger.Service) bool { return s.Retries > 0 }) {
			*delay = ledger.Delay{}
		}
		return time.Time{}
	}
	_, reading := errors.AsType[readError](err)
	if delay.Since.IsZero() || delay.Cloud == reading {
		*delay = ledger.Delay{Since: clock.Now(), Cloud: !reading}
	}
	cause := fault.Of(err)
	delay.Cause, delay.Message = cause.Cause, report.Excerpt(cause.Message)
	for _, each := range unjoin(err) {
		retry = ledger.Earliest(retry, clock.RetryTime(fault.Of(each), delay.Count))
	}
	if !early || delay.Count == 0 {
		delay.Count++
	}
	return retry
}

// unjoin undoes errors.Join, so that one service's long wait does not delay another.
func unjoin(err error) (each []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	for _, inner := range joined.Unwrap() {
		each = append(each, unjoin(inner)...)
	}
	return each
}
