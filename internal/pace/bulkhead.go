package pace

import (
	"context"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// Bulkhead limits the calls in flight to each of several services, so that a service that hangs cannot take every
// worker. A call over the limit waits for a free slot. It is refused if no call has started or ended for StallTimeout.
type Bulkhead struct {
	Limit        int
	StallTimeout time.Duration

	mu       sync.Mutex
	services map[string]*serviceCalls
}

// serviceCalls counts the calls in flight to one service. It exists only while there are any.
type serviceCalls struct {
	calls int
	// lastActivity is when a call last started or ended.
	lastActivity time.Time
	// freed is closed, and replaced, when a call ends.
	freed chan struct{}
}

// Enter admits one call to the named service, or returns a Throttled error. The caller must call leave when the call
// ends. Calling leave twice is safe.
func (b *Bulkhead) Enter(ctx context.Context, name string) (leave func(), _ error) {
	for {
		freed, stalled := b.take(name)
		if freed == nil {
			return sync.OnceFunc(func() { b.release(name) }), nil
		}
		if !time.Now().Before(stalled) || ctx.Err() != nil {
			message := name + " has too many calls that have not ended"
			return nil, &fault.Error{Kind: fault.Throttled, Cause: fault.Unavailable, Message: message}
		}
		select {
		case <-freed:
		case <-time.After(time.Until(stalled)):
		case <-ctx.Done():
		}
	}
}

// take returns a nil channel if it got a slot. Otherwise it returns a channel to wait on, and when to give up.
func (b *Bulkhead) take(name string) (freed <-chan struct{}, stalled time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.services == nil {
		b.services = map[string]*serviceCalls{}
	}
	r := b.services[name]
	if r == nil {
		r = &serviceCalls{freed: make(chan struct{})}
		b.services[name] = r
	}
	if r.calls >= b.Limit {
		return r.freed, r.lastActivity.Add(b.StallTimeout)
	}
	r.calls++
	r.lastActivity = time.Now()
	return nil, time.Time{}
}

func (b *Bulkhead) release(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.services[name]
	close(r.freed)
	r.calls--
	r.freed, r.lastActivity = make(chan struct{}), time.Now()
	if r.calls == 0 {
		delete(b.services, name)
	}
}
