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

// process is a replica or an operator's command, from its start to its exit. It does the work of the driver.
type process struct {
	*world
	name  string
	rules rules
	// index is the replica's position in world.replicas.
	index int
	// An operator's command that is exiting starts no further pass.
	operator, exiting, dead bool
	ctx                     context.Context
	manager                 *preview.Manager

	due      map[ledger.Key]time.Duration
	running  map[ledger.Key]bool
	again    map[ledger.Key]bool
	watching []string
	sweeping bool
	// sweepTimer identifies the newest sweep timer, so that older timers can be ignored.
	sweepTimer int
}

func (w *world) newProcess(name string, r rules, operator bool) *process {
	w.processCount++
	proc := &process{
		world: w, name: name + strconv.Itoa(w.processCount), rules: r, operator: operator, ctx: context.Background(),
		due: map[ledger.Key]time.Duration{}, running: map[ledger.Key]bool{}, again: map[ledger.Key]bool{},
	}
	settings := w.bench.settings(r)
	settings.Operator = operator
	handler := slog.DiscardHandler
	if r.database && (w.tracing || w.storage.allJSON) { // Formatting is too slow for every schedule.
		handler = slog.NewTextHandler(logChecker{w}, &slog.HandlerOptions{Level: slog.LevelDebug})
	}
	proc.manager = preview.NewManager(settings, preview.World{
		GitHub: w.github, Cloud: w.cloud.adapters(), Parser: w.bench.parser,
		Replica: proc.name, Now: w.now, Random: w.random.Float64,
		// Calls are far shorter than a lease, and a paused process renews nothing.
		Repeat: func(time.Duration, func()) func() { return func() {} },
		Log:    slog.New(handler),
	})
	return proc
}

func (w *world) start(index int) {
	proc := w.newProcess("replica", w.rules, false)
	proc.index, w.replicas[index] = index, proc
	proc.resume()
	proc.sweep(0)
}

func (w *world) crash(proc *process) {
	if proc.dead {
		return
	}
	w.tracef("%s crashes", proc.name)
	if proc.dead = true; !proc.operator {
		w.inFlight(w.between(time.Second, 30*time.Second), func() { w.start(proc.index) })
	}
}

func (proc *process) resume() {
	proc.spawn(proc, "resume", func(ctx context.Context) {
		pending, err := proc.manager.Pending(ctx)
		for _, next := range pending {
			proc.schedule(next)
		}
		if err != nil && !proc.dead {
			proc.inFlight(time.Second, proc.resume)
		}
	})
}

func (proc *process) schedule(next schedule.Next) {
	if !next.Due.IsZero() {
		proc.passAt(next.Key, next.Due.Sub(epoch))
	}
	for _, operation := range next.Watch {
		if !slices.Contains(proc.watching, operation) {
			proc.watching = append(proc.watching, operation)
			proc.cloud.whenEnded(operation, func() { proc.wake(next.Key, ledger.Note{}, func() {}) })
		}
	}
}

func (proc *process) passAt(key ledger.Key, at time.Duration) {
	if earlier, set := proc.due[key]; set && earlier <= at {
		return
	}
	proc.due[key] = at
	proc.after(at-proc.elapsed, func() {
		current, set := proc.due[key]
		stopping := proc.dead || proc.exiting
		if set && current == at && !stopping {
			delete(proc.due, key)
			proc.pass(key)
		}
	})
}

func (proc *process) pass(key ledger.Key) {
	if proc.running[key] {
		proc.again[key] = true
		return
	}
	proc.running[key] = true
	proc.spawn(proc, key.String(), func(ctx context.Context) {
		nexts, _, err := proc.manager.Pass(ctx, key)
		for _, next := range nexts {
			proc.schedule(next)
		}
		if err == nil {
			proc.notePassEnded(key)
		}
		if err != nil || proc.again[key] {
			proc.passAt(key, proc.elapsed+250*time.Millisecond)
		}
		proc.running[key], proc.again[key] = false, false
	})
}

// wake does what the webhook handler and an operation's watcher both do: it marks a record as due.
func (proc *process) wake(key ledger.Key, note ledger.Note, stored func()) {
	if proc.exiting {
		return
	}
	proc.spawn(proc, "wake "+key.String(), func(ctx context.Context) {
		if proc.manager.Ledger.Wake(ctx, key, note) == nil {
			stored()
			proc.passAt(key, proc.elapsed)
		}
	})
}

func (proc *process) sweep(rest time.Duration) {
	if proc.sweeping || proc.dead {
		return
	}
	proc.sweeping = true
	proc.spawn(proc, "sweep", func(ctx context.Context) {
		began := proc.now()
		swept, _ := proc.manager.Sweep(ctx, rest)
		for _, next := range swept.Due {
			proc.passAt(next.Key, next.Due.Sub(epoch))
		}
		proc.sweeping = false
		proc.sweepTimer++
		timer := proc.sweepTimer
		proc.after(ledger.Earliest(swept.Again, began.Add(sweepInterval)).Sub(proc.now()), func() {
			if timer == proc.sweepTimer {
				proc.sweep(sweepInterval)
			}
		})
	})
}
