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

// faultKind is a kind of fault that the scheduler can inject into a call.
type faultKind int

const (
	none faultKind = iota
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
	faultKindCount
)

func (k faultKind) String() string {
	return [...]string{
		"none", "fail before", "lose reply", "apply late", "crash before", "crash after", "read stale", "rate limit", "pause",
		"drop webhook", "repeat webhook", "delay webhook", "edit by hand", "delete by hand",
	}[k]
}

// callSite is a kind of call. Its value lists the faults that are possible for such a call.
type callSite []faultKind

var (
	atLedgerRead  = callSite{failBefore, crashBefore, pause}
	atLedgerWrite = callSite{failBefore, loseReply, applyLate, crashBefore, crashAfter, pause}
	atRead        = callSite{failBefore, crashBefore, readStale, rateLimit, pause, editByHand, deleteByHand}
	atWrite       = callSite{
		failBefore, loseReply, applyLate, crashBefore, crashAfter, rateLimit, pause, editByHand, deleteByHand,
	}
	atConsistentRead = callSite{failBefore, crashBefore, pause, deleteByHand}
	atWebhook        = callSite{dropWebhook, repeatWebhook, delayWebhook}
)

// maxCallDelay is the longest time between sending a call and the call taking effect.
const maxCallDelay = 4 * time.Minute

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

// scheduler controls virtual time, randomness and the order of all events.
type scheduler struct {
	random  *rand.Rand
	elapsed time.Duration
	queue   events
	seq     int
	// choose picks the fault for the next call.
	choose  func(callSite) faultKind
	reached [faultKindCount]int
	current *task
	threads *threads
	// tasks counts the tasks that have not ended. pending counts the operations, webhooks and late calls in flight.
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

// inFlight is like after, but the world cannot settle until the event has run.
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

func (s *scheduler) tracef(format string, args ...any) {
	if s.tracing {
		s.trace = append(s.trace, fmt.Sprintf("%10.3f  ", s.elapsed.Seconds())+fmt.Sprintf(format, args...))
	}
}

func (s *scheduler) pickFault(at callSite) faultKind {
	m := s.choose(at)
	s.reached[m]++
	return m
}

// task is a pass, a sweep or a webhook that runs in one process.
type task struct {
	process *process
	name    string
	body    func(context.Context)
	yield   func(done bool) bool
	resume  func()
	stop    func()
	done    bool
	// A table lets only one writer in at a time, and a coroutine that waited there would block
	// all the others. So each task has its own tables and ledger.
	tables ledger.Tables
	ledger *ledger.Ledger

	// readAsOf is the time at which the task's read of the pull request was true, or 0.
	began, readAsOf time.Duration
	// faulted is true if a fault was injected into one of the task's calls.
	faulted bool
	// updateRefused is true if Cloud Run refused the task's last update.
	updateRefused bool
}

// threads keeps coroutines for reuse, because growing the stack of a new coroutine costs more than a pass does.
type threads struct {
	idle    []*task
	backend backend
}

func (p *threads) close() {
	for _, t := range p.idle {
		t.stop()
	}
}

func (s *scheduler) spawn(l *process, name string, body func(context.Context)) {
	var t *task
	if n := len(s.threads.idle); n > 0 {
		t, s.threads.idle = s.threads.idle[n-1], s.threads.idle[:n-1]
	} else {
		t = &task{tables: ledger.TablesOn(&s.threads.backend)}
		next, stop := iter.Pull(func(yield func(bool) bool) {
			for t.yield = yield; ; {
				t.body(t.process.ctx)
				if !yield(true) {
					return
				}
			}
		})
		t.resume, t.stop = func() { t.done, _ = next() }, stop
	}
	t.process, t.name, t.body = l, name, body
	t.ledger = l.storage.newLedger(t.tables)
	t.began, t.readAsOf, t.faulted, t.updateRefused = s.elapsed, 0, false, false
	s.tasks++
	s.after(0, func() { s.run(t) })
}

func (s *scheduler) run(t *task) {
	s.current, t.process.manager.Ledger = t, t.ledger
	t.resume()
	s.current = nil
	if t.done {
		s.tasks--
		s.threads.idle = append(s.threads.idle, t)
	}
}

// wait suspends the current task, and lets other tasks and events run.
func (s *scheduler) wait(d time.Duration) {
	t := s.current
	s.after(d, func() { s.run(t) })
	t.yield(false)
}

// call makes one external call for the current task. The argument of effect says whether to
// return stale data. effect may run after call has returned.
func call[T any](w *world, at callSite, name string, effect func(stale bool) (T, error)) (result T, err error) {
	t := w.current
	if t.process.dead {
		// A crashed replica still unwinds its stack, but its calls must have no effect. In
		// particular, it must not release its lease.
		return result, errCutOff
	}
	m := w.pickFault(at)
	t.faulted = t.faulted || m != none
	delay := w.between(time.Millisecond, 120*time.Millisecond)
	if m == pause {
		delay = w.between(lease, maxCallDelay)
		w.inFlight(delay, func() {})
	}
	w.wait(delay)
	if t.process.dead {
		return result, errCutOff
	}
	switch m {
	case failBefore:
		err = errTimeout
	case rateLimit:
		err = &fault.Error{
			Kind:    fault.Throttled,
			Cause:   fault.WriteQuota,
			Message: "rate limit",
			RetryAt: w.now().Add(w.between(0, time.Minute)),
		}
	case applyLate:
		err = errTimeout
		w.inFlight(w.between(0, maxCallDelay), func() {
			_, err := effect(false)
			w.tracef("late %s lands: %v", name, err)
		})
	case crashBefore:
	case editByHand, deleteByHand:
		w.cloud.changeByHand(m)
		result, err = effect(false)
	case loseReply, crashAfter:
		_, _ = effect(false)
		err = errTimeout
	default:
		result, err = effect(m == readStale)
	}
	if w.tracing {
		w.tracef("%s %s: %s [%v] %v", t.process.name, t.name, name, m, err)
	}
	if m == crashBefore || m == crashAfter {
		w.crash(t.process)
		err = errCutOff
	}
	return result, err
}

// do is like call, for an effect with no result.
func do(w *world, at callSite, name string, effect func() error) error {
	_, err := call(w, at, name, func(bool) (struct{}, error) { return struct{}{}, effect() })
	return err
}

func refusal(kind fault.Kind, cause fault.Cause, message string) error {
	return &fault.Error{Kind: kind, Cause: cause, Message: message}
}

func notFound() error { return refusal(fault.NotFound, fault.Unavailable, "not found") }

func conflict() error { return refusal(fault.Conflict, fault.Unavailable, "conflict") }
