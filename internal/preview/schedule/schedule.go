// Package schedule computes when work is next due. Nothing in a pass sleeps: each
// part returns a due time, and the driver runs another pass then.
package schedule

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// MaxBackoff is the longest wait between tries after an error.
	MaxBackoff = 5 * time.Minute
	// LandsWithin is how long a write of unknown outcome may still take effect.
	LandsWithin = 10 * time.Minute
	// FirstLogLook is how long after a failure its logs are first read.
	FirstLogLook = time.Second
)

// Next is what a driver owes a pull request. Losing it only costs time, for the
// ledger holds the same.
type Next struct {
	Key ledger.Key
	// Due is when to run a pass, or zero if none is needed.
	Due time.Time
	// Held means that a pass has the lease, which ends at Due.
	Held bool
	// Watch holds operations whose end calls for a pass before then.
	Watch []string
}

// Clock is the time and the randomness that waits are computed from.
type Clock struct {
	Now func() time.Time
	// Random returns a number in [0, 1).
	Random func() float64
}

// Reached reports whether a due time has come. The zero time never comes.
func (c Clock) Reached(due time.Time) bool { return !due.IsZero() && !due.After(c.Now()) }

// In returns the time after a wait.
func (c Clock) In(wait time.Duration) time.Time { return c.Now().Add(wait) }

// Since returns how long ago a time was.
func (c Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Backoff returns the wait before try n+1, which is first doubled n times, up to
// limit. The wait is spread by a quarter either way, so that replicas and pull
// requests that failed together do not return together.
func (c Clock) Backoff(n int, first, limit time.Duration) time.Duration {
	wait := min(first<<min(n, 20), limit)
	return time.Duration(float64(wait) * (0.75 + c.Random()/2))
}

// RetryTime returns when to try again after an error and n earlier failures.
func (c Clock) RetryTime(cause *fault.Error, n int) time.Time {
	now := c.Now()
	switch {
	case cause.RetryAt.After(now):
		spread := min(cause.RetryAt.Sub(now)/10, 5*time.Second)
		return cause.RetryAt.Add(time.Duration(float64(spread) * c.Random()))
	case cause.Kind == fault.Conflict:
		return now.Add(c.Backoff(n, 100*time.Millisecond, MaxBackoff))
	case cause.Cause == fault.Propagation:
		return now.Add(c.Backoff(n, time.Second, 15*time.Second))
	case cause.Kind == fault.Throttled:
		return now.Add(c.Backoff(n, time.Second, time.Minute))
	default:
		return now.Add(c.Backoff(n, time.Second, MaxBackoff))
	}
}

// Poll returns when to look again at something that has been awaited since a time.
func (c Clock) Poll(since time.Time, longest time.Duration) time.Time {
	return c.In(PollInterval(c.Since(since), longest))
}

// PollInterval spaces out the looks at something awaited. They are frequent at
// first, and never add more than a quarter to the time that the thing took.
func PollInterval(waited, longest time.Duration) time.Duration {
	return min(max(waited/4, time.Second), longest)
}
