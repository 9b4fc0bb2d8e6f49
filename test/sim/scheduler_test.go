package sim

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// mishap is a fault that can strike at a call.
type mishap int

const (
	none mishap = iota
	failBefore
	loseReply
	applyLate
	crashBefore
	crashAfter
	readStale
	rateLimit
	pause
	dropWebhook
	repeatWebhook
	delayWebhook
	editByHand
	deleteByHand
	mishaps
)

func (m mishap) String() string {
	return [...]string{
		"none", "fail before", "lose reply", "apply late", "crash before", "crash after", "read stale", "rate limit", "pause",
		"drop webhook", "repeat webhook", "delay webhook", "edit by hand", "delete by hand",
	}[m]
}

// site is a kind of call, as the mishaps that can strike it.
type site []mishap

var (
	atLedgerRead  = site{failBefore, crashBefore, pause}
	atLedgerWrite = site{failBefore, loseReply, applyLate, crashBefore, crashAfter, pause}
	atRead        = site{failBefore, crashBefore, readStale, rateLimit, pause, editByHand, deleteByHand}
	atWrite       = site{failBefore, loseReply, applyLate, crashBefore, crashAfter, rateLimit, pause, editByHand, deleteByHand}
	atWebhook     = site{dropWebhook, repeatWebhook, delayWebhook}
)

// latest is how long after it was sent a call can still take effect.
const latest = 4 * time.Minute

var (
	errTimeout = errors.New("timed out")
	errCutOff  = errors.New("the replica has crashed")
)

type event struct {
	at  time.Duration
	seq int
	do  func()
}

type events []event

func (e events) Len() int { return len(e) }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].seq < e[j].seq
}
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (*events) Push(any)       {}
func (*events) Pop() any       { return nil }

// scheduler owns time, chance and the order of everything.
type scheduler struct {
	random  *rand.Rand
	elapsed time.Duration
	queue   events
	seq     int
	// choose picks what strikes at the next call.
	choose  func(site) mishap
	reached [mishaps]int
	current *task
	threads *threads
	// tasks counts those that have not ended, and pending the operations,
	// webhooks and late calls in flight.
	tasks, pending int
	tracing        bool
	trace          []string
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *scheduler) now() time.Time { return epoch.Add(s.elapsed) }

func (s *scheduler) between(low, high time.Duration) time.Duration {
	return low + time.Duration(s.random.Int64N(int64(high-low)))
}

func (s *scheduler) after(wait time.Duration, do func()) {
	s.seq++
	s.queue = append(s.queue, event{at: s.elapsed + max(wait, 0), seq: s.seq, do: do})
	heap.Fix(&s.queue, len(s.queue)-1)
}

// inFlight is after for something that the world cannot settle without.
func (s *scheduler) inFlight(wait time.Duration, do func()) {
	s.pending++
	s.after(wait, func() {
		s.pending--
		do()
	})
}

func (s *scheduler) step() {
	next, last := s.queue[0], len(s.queue)-1
	s.queue[0], s.queue = s.queue[last], s.queue[:last]
	if last > 0 {
		heap.Fix(&s.queue, 0)
	}
	s.elapsed = next.at
	next.do()
}

func (s *scheduler) note(format string, args ...any) {
	if s.tracing {
		s.trace = append(s.trace, fmt.Sprintf("%10.3f  ", s.elapsed.Seconds())+fmt.Sprintf(format, args...))
	}
}

func (s *scheduler) strike(at site) mishap {
	m := s.choose(at)
	s.reached[m]++
	return m
}

// task is a pass, a sweep or a webhook on one life of a replica.
type task struct {
	life   *life
	name   string
	body   func(context.Context)
	yield  func(done bool) bool
	resume func()
	stop   func()
	done   bool
	// A table makes its writers take turns, and a coroutine that waited for its
	// turn would block them all. So each task has its own tables and ledger.
	tables ledger.Tables
	ledger *ledger.Ledger

	// readAsOf is the moment that its read of the pull request shows, or 0.
	began, readAsOf time.Duration
	// troubled means that one of its calls met a fault.
	troubled bool
}

// threads keeps coroutines for reuse, since growing a new one's stack costs
// more than a pass does.
type threads struct {
	idle    []*task
	backend backend
}

func (p *threads) close() {
	for _, t := range p.idle {
		t.stop()
	}
}

func (s *scheduler) spawn(l *life, name string, body func(context.Context)) {
	var t *task
	if n := len(s.threads.idle); n > 0 {
		t, s.threads.idle = s.threads.idle[n-1], s.threads.idle[:n-1]
	} else {
		t = &task{tables: ledger.TablesOn(&s.threads.backend)}
		next, stop := iter.Pull(func(yield func(bool) bool) {
			for t.yield = yield; ; {
				t.body(t.life.ctx)
				if !yield(true) {
					return
				}
			}
		})
		t.resume, t.stop = func() { t.done, _ = next() }, stop
	}
	t.life, t.name, t.body = l, name, body
	t.ledger = l.storage.newLedger(t.tables)
	t.began, t.readAsOf, t.troubled = s.elapsed, 0, false
	s.tasks++
	s.after(0, func() { s.run(t) })
}

func (s *scheduler) run(t *task) {
	s.current, t.life.manager.Ledger = t, t.ledger
	t.resume()
	s.current = nil
	if t.done {
		s.tasks--
		s.threads.idle = append(s.threads.idle, t)
	}
}

// wait lets everything else move while the current task does not.
func (s *scheduler) wait(d time.Duration) {
	t := s.current
	s.after(d, func() { s.run(t) })
	t.yield(false)
}

// call makes one outside call for the current task. The effect is told whether
// to answer from the past. It may run after call has returned.
func call[T any](w *world, at site, name string, effect func(stale bool) (T, error)) (result T, err error) {
	t := w.current
	if t.life.dead {
		// Nothing that a crashed replica does while it unwinds gets out, least of
		// all a release of its lease.
		return result, errCutOff
	}
	m := w.strike(at)
	t.troubled = t.troubled || m != none
	delay := w.between(time.Millisecond, 120*time.Millisecond)
	if m == pause {
		delay = w.between(lease, latest)
		w.inFlight(delay, func() {})
	}
	w.wait(delay)
	if t.life.dead {
		return result, errCutOff
	}
	switch m {
	case failBefore:
		err = errTimeout
	case rateLimit:
		err = &fault.Error{Kind: fault.Throttled, Cause: fault.WriteQuota, Message: "rate limit", RetryAt: w.now().Add(w.between(0, time.Minute))}
	case applyLate:
		err = errTimeout
		w.inFlight(w.between(0, latest), func() {
			_, err := effect(false)
			w.note("late %s lands: %v", name, err)
		})
	case crashBefore:
	case editByHand, deleteByHand:
		w.cloud.meddle(m)
		result, err = effect(false)
	case loseReply, crashAfter:
		_, _ = effect(false)
		err = errTimeout
	default:
		result, err = effect(m == readStale)
	}
	if w.tracing {
		w.note("%s %s: %s [%v] %v", t.life.name, t.name, name, m, err)
	}
	if m == crashBefore || m == crashAfter {
		w.crash(t.life)
		err = errCutOff
	}
	return result, err
}

// do is call for an effect with no result.
func do(w *world, at site, name string, effect func() error) error {
	_, err := call(w, at, name, func(bool) (struct{}, error) { return struct{}{}, effect() })
	return err
}

func refusal(kind fault.Kind, cause fault.Cause, message string) error {
	return &fault.Error{Kind: kind, Cause: cause, Message: message}
}

func notFound() error { return refusal(fault.NotFound, fault.Unavailable, "not found") }

func conflict() error { return refusal(fault.Conflict, fault.Unavailable, "conflict") }
