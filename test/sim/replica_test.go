package sim

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

const (
	lease         = time.Minute
	sweepInterval = 5 * time.Minute
)

// life is a replica or an operator's command, from its start to its end. It plays
// the driver's part.
type life struct {
	*world
	name  string
	rules rules
	// seat is a replica's index among the world's.
	seat int
	// An operator's command that is exiting starts no further pass.
	operator, exiting, dead bool
	ctx                     context.Context
	manager                 *preview.Manager

	due      map[ledger.Key]time.Duration
	running  map[ledger.Key]bool
	again    map[ledger.Key]bool
	watching []string
	sweeping bool
	// sweepTimer tells the newest timer from those that it replaced.
	sweepTimer int
}

func (w *world) newLife(name string, r rules, operator bool) *life {
	w.lives++
	l := &life{
		world: w, name: name + strconv.Itoa(w.lives), rules: r, operator: operator, ctx: context.Background(),
		due: map[ledger.Key]time.Duration{}, running: map[ledger.Key]bool{}, again: map[ledger.Key]bool{},
	}
	settings := w.bench.settings(r)
	settings.Operator = operator
	l.manager = preview.NewManager(settings, preview.World{
		GitHub: w.github, Cloud: w.cloud.adapters(), Parser: w.bench.parser,
		Replica: l.name, Now: w.now, Random: w.random.Float64,
		// Calls are far shorter than a lease, and a paused process renews nothing.
		Repeat: func(time.Duration, func()) func() { return func() {} },
		Log:    slog.New(slog.DiscardHandler),
	})
	return l
}

func (w *world) start(seat int) {
	l := w.newLife("replica", w.rules, false)
	l.seat, w.replicas[seat] = seat, l
	l.resume()
	l.sweep(0)
}

func (w *world) crash(l *life) {
	if l.dead {
		return
	}
	w.note("%s crashes", l.name)
	if l.dead = true; !l.operator {
		w.inFlight(w.between(time.Second, 30*time.Second), func() { w.start(l.seat) })
	}
}

func (l *life) resume() {
	l.spawn(l, "resume", func(ctx context.Context) {
		pending, err := l.manager.Pending(ctx)
		for _, next := range pending {
			l.schedule(next)
		}
		if err != nil && !l.dead {
			l.inFlight(time.Second, l.resume)
		}
	})
}

func (l *life) schedule(next schedule.Next) {
	if !next.Due.IsZero() {
		l.passAt(next.Key, next.Due.Sub(epoch))
	}
	for _, operation := range next.Watch {
		if !slices.Contains(l.watching, operation) {
			l.watching = append(l.watching, operation)
			l.cloud.whenEnded(operation, func() { l.wake(next.Key, ledger.Note{}, func() {}) })
		}
	}
}

func (l *life) passAt(key ledger.Key, at time.Duration) {
	if earlier, set := l.due[key]; set && earlier <= at {
		return
	}
	l.due[key] = at
	l.after(at-l.elapsed, func() {
		if current, set := l.due[key]; set && current == at && !l.dead && !l.exiting {
			delete(l.due, key)
			l.pass(key)
		}
	})
}

func (l *life) pass(key ledger.Key) {
	if l.running[key] {
		l.again[key] = true
		return
	}
	l.running[key] = true
	l.spawn(l, key.String(), func(ctx context.Context) {
		nexts, _, err := l.manager.Pass(ctx, key)
		for _, next := range nexts {
			l.schedule(next)
		}
		if err == nil {
			l.notePassEnded(key)
		}
		if err != nil || l.again[key] {
			l.passAt(key, l.elapsed+250*time.Millisecond)
		}
		l.running[key], l.again[key] = false, false
	})
}

// wake is what the webhook handler and an operation's watcher both do.
func (l *life) wake(key ledger.Key, note ledger.Note, stored func()) {
	if l.exiting {
		return
	}
	l.spawn(l, "wake "+key.String(), func(ctx context.Context) {
		if l.manager.Ledger.Wake(ctx, key, note) == nil {
			stored()
			l.passAt(key, l.elapsed)
		}
	})
}

func (l *life) sweep(rest time.Duration) {
	if l.sweeping || l.dead {
		return
	}
	l.sweeping = true
	l.spawn(l, "sweep", func(ctx context.Context) {
		began := l.now()
		swept, _ := l.manager.Sweep(ctx, rest)
		for _, next := range swept.Due {
			l.passAt(next.Key, next.Due.Sub(epoch))
		}
		l.sweeping = false
		l.sweepTimer++
		timer := l.sweepTimer
		l.after(ledger.Earliest(swept.Again, began.Add(sweepInterval)).Sub(l.now()), func() {
			if timer == l.sweepTimer {
				l.sweep(sweepInterval)
			}
		})
	})
}
