package preview

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

const (
	// lagWindow is how long a read that contradicts an event is doubted.
	lagWindow = 5 * time.Minute
	// imageDeadline is how long CI has to push an image.
	imageDeadline = 30 * time.Minute
	// rolloutCourtesy is how long a running rollout is left to finish before a
	// newer spec replaces it. Most take less, and a fix need not wait minutes
	// for a doomed startup probe.
	rolloutCourtesy = 15 * time.Second
	// lastingDelay is when the author is told what a preview is waiting for.
	lastingDelay = 10 * time.Second
)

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

func (m *Manager) clock() schedule.Clock { return schedule.Clock{Now: m.Now, Random: m.Random} }
