package pace

import (
	"context"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// Bulkhead bounds the calls in flight to each of several services, so that one
// that hangs takes only so many workers. A call beyond the limit waits while
// calls are ending, and is refused once none has begun or ended for Patience.
type Bulkhead struct {
	Limit    int
	Patience time.Duration

	mu    sync.Mutex
	rooms map[string]*room
}

// room holds the calls to one service. It exists while it has any.
type room struct {
	calls int
	// moved is when a call last began or ended.
	moved time.Time
	// freed is closed, and replaced, when a call ends.
	freed chan struct{}
}

// Enter admits one call to the service with a name, or is Throttled. The
// caller must call leave when the call ends, and may call it again.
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

// take returns a nil channel if it took a place. Otherwise it returns what to
// wait for, and until when.
func (b *Bulkhead) take(name string) (freed <-chan struct{}, stalled time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rooms == nil {
		b.rooms = map[string]*room{}
	}
	r := b.rooms[name]
	if r == nil {
		r = &room{freed: make(chan struct{})}
		b.rooms[name] = r
	}
	if r.calls >= b.Limit {
		return r.freed, r.moved.Add(b.Patience)
	}
	r.calls++
	r.moved = time.Now()
	return nil, time.Time{}
}

func (b *Bulkhead) release(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.rooms[name]
	close(r.freed)
	r.calls--
	r.freed, r.moved = make(chan struct{}), time.Now()
	if r.calls == 0 {
		delete(b.rooms, name)
	}
}
