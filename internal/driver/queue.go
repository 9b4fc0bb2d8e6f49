package driver

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

const (
	// stayTime is how long a task goes on waiting and starting passes. The last
	// pass has the rest of the request's 15 minutes.
	stayTime = 5 * time.Minute
	// shortWait is a wait that is not worth another task.
	shortWait = 2 * time.Second
	// clockSkew is how early a task may arrive and still wait for its time.
	clockSkew = 10 * time.Second
	// sendTimeout keeps a webhook's answer within the time that GitHub waits.
	sendTimeout = 3 * time.Second
	// senders is how many tasks one request creates at once.
	senders = 16
)

// Tasks is a queue that calls the bot back.
type Tasks interface {
	// Send has body posted to path, no sooner than at.
	Send(ctx context.Context, path string, body []byte, at time.Time) error
	// Verify returns nil for a token of the queue's.
	Verify(ctx context.Context, token string) error
}

// Queue drives passes from tasks, for a process that has CPU only inside
// requests.
//
// A task has a successor only if it ran a pass, and the lease lets one task run
// the pass for each due time. So a surplus task, whether repeated or sent by a
// sweep, ends where it lands, and chains of tasks do not multiply. The exception
// is a task that finds a lease whose holder has missed a renewal: it comes back
// when that lease ends, since the holder may hang, or have no task to retry.
type Queue struct {
	Work
	tasks Tasks
	// refusedProbes bounds the ledger reads that a stranger can cause.
	refusedProbes *rate.Limiter
}

// NewQueue returns a driver that does nothing until it is woken or called.
func NewQueue(work Work, tasks Tasks) *Queue {
	return &Queue{Work: work, tasks: tasks, refusedProbes: rate.NewLimiter(rate.Every(5*time.Second), 3)}
}

// task is the body of a request. One version of the bot may send it to another.
type task struct {
	Key   ledger.Key `json:"key,omitzero"`
	Due   time.Time  `json:"due,omitzero"`
	Nonce string     `json:"nonce,omitempty"`
}

func (t task) send(ctx context.Context, tasks Tasks, path string) error {
	body, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return tasks.Send(ctx, path, body, t.Due)
}

// Wake asks for a pass.
func (q *Queue) Wake(ctx context.Context, key ledger.Key) {
	_ = q.send(ctx, passPath, task{Key: key}) // It logs its own failure.
}

// WakeSweep asks for a sweep that the ledger has a request for.
func (q *Queue) WakeSweep(ctx context.Context) {
	_ = q.send(ctx, sweepPath, task{}) // It logs its own failure.
}

// send tries twice, since a repeat costs nothing and a loss waits for a sweep.
func (q *Queue) send(ctx context.Context, path string, t task) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := t.send(ctx, q.tasks, path)
	if err != nil && ctx.Err() == nil {
		err = t.send(ctx, q.tasks, path)
	}
	if err != nil {
		q.Log.ErrorContext(ctx, "could not create a task", slog.String("path", path), slog.Any("error", err))
	}
	return err
}

// book sends a task for each record's earliest due time, unless a sweep will
// see that time coming.
func (q *Queue) sendDue(ctx context.Context, nexts ...schedule.Next) error {
	dues := map[ledger.Key]time.Time{}
	for _, next := range nexts {
		dues[next.Key] = ledger.Earliest(dues[next.Key], next.Due)
	}
	var sending errgroup.Group
	sending.SetLimit(senders)
	for key, due := range dues {
		if !due.IsZero() && time.Until(due) < 2*q.Manager.SweepInterval {
			sending.Go(func() error { return q.send(ctx, passPath, task{Key: key, Due: due}) })
		}
	}
	return sending.Wait()
}

// runPass works on a record for as long as there is something to wait for. A
// retried task carries on even if nothing is due, because its last attempt may
// have died before it sent a successor. An error asks for such a retry.
func (q *Queue) runPass(ctx context.Context, key ledger.Key, retried bool) error {
	leave, ended := time.Now().Add(stayTime), map[string]bool{}
	for ; ; retried = false {
		nexts, ran, err := q.turn(ctx, key)
		if err != nil {
			return err
		}
		next := nexts[0]
		if !ran && !retried {
			if next.Held && time.Until(next.Due) < q.Manager.Lease/2 {
				return q.sendDue(ctx, next)
			}
			return nil
		}
		_ = q.sendDue(ctx, nexts[1:]...) // A retry would not know of these. The sweep does.
		// A read that lags behind an operation must not make us chase it.
		next.Watch = slices.DeleteFunc(next.Watch, func(name string) bool { return ended[name] })
		worthStaying := len(next.Watch) > 0 || time.Until(next.Due) < shortWait
		if next.Due.IsZero() || !worthStaying || !q.wait(ctx, next, leave, ended) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return q.sendDue(ctx, next)
		}
	}
}

// wait reports whether the record fell due, or one of its operations ended,
// before it was time to leave. It adds such operations to ended.
func (q *Queue) wait(ctx context.Context, next schedule.Next, leave time.Time, ended map[string]bool) bool {
	staying, cancel := context.WithDeadline(ctx, leave)
	defer cancel()
	waiting, stop := context.WithDeadline(staying, next.Due)
	defer stop()
	var watchers sync.WaitGroup
	done := make([]bool, len(next.Watch))
	for i, name := range next.Watch {
		watchers.Go(func() {
			done[i] = q.watch(waiting, next.Key, name)
			if done[i] {
				stop()
			}
		})
	}
	<-waiting.Done()
	watchers.Wait()
	for i, name := range next.Watch {
		ended[name] = done[i]
	}
	operationEnded := ctx.Err() == nil && slices.Contains(done, true)
	return staying.Err() == nil || operationEnded
}

// runSweep rests for half an interval, so that a scheduled call that comes
// early still sweeps and a repeated one does not. Only a request in the ledger
// earns a further task: the schedule brings the rest.
func (q *Queue) runSweep(ctx context.Context) error {
	swept, err := q.sweep(ctx, q.Manager.SweepInterval/2)
	_ = q.sendDue(ctx, swept.Due...) // The next sweep finds them again.
	if err != nil || swept.Again.IsZero() {
		return err
	}
	requested, err := q.Manager.Ledger.SweepRequested(ctx)
	if requested && time.Until(swept.Again) < q.Manager.SweepInterval {
		return q.send(ctx, sweepPath, task{Due: swept.Again})
	}
	return err
}
