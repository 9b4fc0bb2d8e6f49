package pace

import (
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// Window admits at most Limit writes in any period of length Span. It is safe for concurrent use.
type Window struct {
	Limit int
	Span  time.Duration

	mu       sync.Mutex
	admitted []time.Time
}

// Admit returns nil if a write may be sent now, or a Throttled error that says
// when the next may.
func (w *Window) Admit() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for len(w.admitted) > 0 && now.Sub(w.admitted[0]) >= w.Span {
		w.admitted = w.admitted[1:]
	}
	if len(w.admitted) >= w.Limit {
		return &fault.Error{
			Kind:    fault.Throttled,
			Cause:   fault.WriteQuota,
			Message: "waiting for the quota to renew",
			RetryAt: w.admitted[0].Add(w.Span),
		}
	}
	w.admitted = append(w.admitted, now)
	return nil
}
