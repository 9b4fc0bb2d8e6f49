package pace

import (
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// lateness is how long after its time a write that was turned away may return,
// since the manager spreads its retries.
const lateness = 6 * time.Second

// Precedence keeps an allowance for urgent writes while any that it turned away
// has yet to return. The zero value is ready, and safe for concurrent use.
type Precedence struct {
	mu    sync.Mutex
	until time.Time
}

// Note takes the allowance's answer to an urgent write.
func (p *Precedence) Note(answer error) {
	if !fault.Is(answer, fault.Throttled) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := fault.Of(answer).RetryAt.Add(lateness); until.After(p.until) {
		p.until = until
	}
}

// Yield returns nil if another write may use the allowance, or a Throttled
// error that says when the urgent ones will have had their turns.
func (p *Precedence) Yield() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.until) {
		return &fault.Error{
			Kind:    fault.Throttled,
			Cause:   fault.WriteQuota,
			Message: "waiting behind more urgent writes",
			RetryAt: p.until,
		}
	}
	return nil
}
