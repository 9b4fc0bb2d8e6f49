package preview

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// lagWindow is how long a read that contradicts an event is doubted.
	lagWindow = 5 * time.Minute
	// landsWithin is how long a write of unknown outcome is watched for.
	landsWithin = 10 * time.Minute
	// imageDeadline is how long CI has to push an image.
	imageDeadline = 30 * time.Minute
	// rolloutCourtesy is how long a running rollout is left to finish before a
	// newer spec replaces it. Most take less, and a fix need not wait minutes
	// for a doomed startup probe.
	rolloutCourtesy = 15 * time.Second
	// lastingDelay is when the author is told what a preview is waiting for.
	lastingDelay = 10 * time.Second
	// maxBackoff is the longest wait between tries after an error.
	maxBackoff = 5 * time.Minute
)

// backoff returns the wait before try n+1: first doubled n times up to limit,
// then spread by a quarter either way so that replicas and pull requests that
// failed together do not return together.
func (m *Manager) backoff(n int, first, limit time.Duration) time.Duration {
	wait := min(first<<min(n, 20), limit)
	return time.Duration(float64(wait) * (0.75 + m.Random()/2))
}

// retryTime returns when to try again after n earlier failures.
func (m *Manager) retryTime(cause *fault.Error, n int) time.Time {
	now := m.Now()
	switch {
	case cause.RetryAt.After(now):
		spread := min(cause.RetryAt.Sub(now)/10, 5*time.Second)
		return cause.RetryAt.Add(time.Duration(float64(spread) * m.Random()))
	case cause.Kind == fault.Conflict:
		return now.Add(m.backoff(n, 100*time.Millisecond, maxBackoff))
	case cause.Cause == fault.Propagation:
		return now.Add(m.backoff(n, time.Second, 15*time.Second))
	case cause.Kind == fault.Throttled:
		return now.Add(m.backoff(n, time.Second, time.Minute))
	default:
		return now.Add(m.backoff(n, time.Second, maxBackoff))
	}
}

// pollInterval spaces out looks at something awaited: often at first, and never
// adding more than a quarter to the time that it took.
func pollInterval(waited, longest time.Duration) time.Duration {
	return min(max(waited/4, time.Second), longest)
}

// timePhase records how long a phase of the attempt took, unless another
// service's took longer.
func (p *pass) timePhase(longest *time.Duration, began, ended time.Time) {
	if !began.IsZero() && !p.wasReady() {
		*longest = max(*longest, ended.Sub(began))
	}
}

// wasReady reports whether the attempt has been ready. From then on its timing
// is final, so a later repair of drift does not count.
func (p *pass) wasReady() bool {
	return slices.ContainsFunc(p.rec.History, func(e ledger.Event) bool {
		return e.Attempt == p.rec.Attempt.Seq && e.State == ledger.Ready
	})
}
