package driver

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestTheWorkOfAnotherReplicaIsTakenOverWithNoSweep(t *testing.T) {
	const leaves = 10*time.Minute + 10*time.Second
	for name, test := range map[string]struct {
		stops bool
		want  time.Duration
	}{
		"died":    {false, leaves + time.Minute},
		"stopped": {true, leaves + 20*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t)
				time.AfterFunc(leaves, func() {
					_, err := b.store.Attend(t.Context(), "other", time.Minute)
					b.wake(1)
					if err == nil && test.stops {
						err = b.store.Leave(t.Context(), "other")
					}
					if err != nil {
						t.Error(err)
					}
				})
				b.run(20 * time.Minute)
				b.wantPasses(1, test.want)
			})
		})
	}
}

func TestTheWorkOfAReleaseWithNoRosterIsTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		time.AfterFunc(70*time.Second, func() { b.wake(1) })
		b.run(10 * time.Minute)
		b.wantPasses(1, 90*time.Second)
	})
}

func TestOneRepositoryCannotTakeEveryWorker(t *testing.T) {
	var q fairQueue
	for number := range workers {
		q.Push(ledger.Key{Repo: 1, Number: number})
	}
	running := 0
	for ; q.Len() > 0; running++ {
		q.Pop()
	}
	q.Push(ledger.Key{Repo: 2})
	if running >= workers || q.Len() != 1 || q.Pop().Repo != 2 {
		t.Fatalf("one repository got %d workers, and another got no turn", running)
	}
	q.finish(ledger.Key{Repo: 1})
	if q.Len() != workers-running {
		t.Errorf("after a pass ended, %d keys are ready, want %d", q.Len(), workers-running)
	}
}
