// Package pace keeps writes under a quota, and shares it between repositories.
//
// A write that would have to wait long is turned away with a time to come back,
// so that it holds no lease and no worker meanwhile. Those times are spaced out
// for each repository separately: a repository with hundreds waiting does not
// stand in front of one with a single write.
package pace

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// patience is the longest that a write waits in place, at a high rate.
const patience = 2 * time.Second

// Pacer admits writes at a steady rate. It is safe for concurrent use.
type Pacer struct {
	interval time.Duration
	bucket   *rate.Limiter

	mu sync.Mutex
	// tickets holds when each pull request that was turned away may return.
	tickets map[ledger.Key]time.Time
	// lines holds the last ticket of each repository that has any ahead.
	lines map[int64]time.Time
}

// New returns a pacer that admits perMinute writes a minute, and after a lull
// five seconds' worth at once.
func New(perMinute int) *Pacer {
	interval := time.Minute / time.Duration(perMinute)
	return newPacer(interval, rate.NewLimiter(rate.Every(interval), max(1, perMinute/12)))
}

func newPacer(interval time.Duration, bucket *rate.Limiter) *Pacer {
	return &Pacer{interval: interval, bucket: bucket, tickets: map[ledger.Key]time.Time{}, lines: map[int64]time.Time{}}
}

// Lane returns a pacer with the same allowance and lines of its own, for writes
// that must not stand behind those that p has turned away.
func (p *Pacer) Lane() *Pacer { return newPacer(p.interval, p.bucket) }

// Admit returns nil once a write for key may be sent, or a Throttled error that
// says when to come back.
func (p *Pacer) Admit(ctx context.Context, key ledger.Key) error {
	wait, ticket := p.reserve(key, time.Now())
	if !ticket.IsZero() {
		return &fault.Error{
			Kind:    fault.Throttled,
			Cause:   fault.WriteQuota,
			Message: "waiting for a turn under the write quota",
			RetryAt: ticket,
		}
	}
	if wait <= 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return &fault.Error{Kind: fault.Throttled, Cause: fault.WriteQuota, Message: ctx.Err().Error()}
	}
}

func (p *Pacer) reserve(key ledger.Key, now time.Time) (wait time.Duration, ticket time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(now)
	ticket, called := p.tickets[key]
	if called && now.Before(ticket) {
		return 0, ticket
	}

	longest := max(patience, p.interval)
	last, crowded := p.lines[key.Repo]
	if !crowded {
		// This gets in ahead of other repositories' lines.
		longest *= 2
	}
	if called || !crowded {
		reservation := p.bucket.ReserveN(now, 1)
		if wait := reservation.DelayFrom(now); wait <= longest {
			delete(p.tickets, key)
			return wait, time.Time{}
		}
		reservation.CancelAt(now)
	}

	if !crowded {
		last = now.Add(longest / 2)
		p.lines[key.Repo] = last
	}
	ticket = last.Add(p.interval * time.Duration(len(p.lines)))
	p.tickets[key], p.lines[key.Repo] = ticket, ticket
	return 0, ticket
}

// forget drops lines that have cleared, and tickets that nobody came back with.
func (p *Pacer) forget(now time.Time) {
	for repo, last := range p.lines {
		if !now.Before(last) {
			delete(p.lines, repo)
		}
	}
	if len(p.lines) > 0 {
		return
	}
	for key, ticket := range p.tickets {
		if now.Sub(ticket) > time.Minute {
			delete(p.tickets, key)
		}
	}
}
