package ledger_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestOneOfManyReplicasGetsTheLeaseAndNoWakeIsLost(t *testing.T) {
	onEachBackend(t, func(s *store) {
		var replicas sync.WaitGroup
		var leases atomic.Int64
		for i := range 4 {
			replicas.Go(func() {
				replica := s.replica()
				woken := replica.Wake(s.Context(), key, ledger.Note{})
				lease, _, err := replica.Acquire(s.Context(), key, strconv.Itoa(i), term)
				if woken != nil || err != nil {
					s.Error(woken, err)
				}
				if lease != nil {
					leases.Add(1)
				}
			})
		}
		replicas.Wait()
		s.equal(
			"leases, epoch and wakes",
			[]int64{leases.Load(), s.get(key).Lease.Epoch, s.get(key).Inbox.Wakes},
			[]int64{1, 1, 4},
		)
	})
}

func TestAHolderPastItsLeaseCannotWrite(t *testing.T) {
	onEachBackend(t, func(s *store) {
		wantLost := func(lease *ledger.Lease) {
			s.Helper()
			s.is(lease.Save(s.Context(), ledger.Preview{State: ledger.Failed}), ledger.ErrLeaseLost)
			s.is(lease.Renew(s.Context()), ledger.ErrLeaseLost)
			_, err := lease.Finish(s.Context(), ledger.Preview{State: ledger.Failed})
			s.is(err, ledger.ErrLeaseLost)
		}
		s.wake(key, ledger.Note{})
		first := s.acquire(key, "a", true)
		s.now = start.Add(term / 2)
		s.is(first.Renew(s.Context()), nil)
		s.now = start.Add(term)
		s.acquire(key, "b", false)
		s.is(first.Check(), nil)
		s.equal("epoch after a renewal", s.get(key).Lease.Epoch, int64(1))

		s.now = start.Add(term * 3 / 2)
		s.is(first.Check(), ledger.ErrLeaseLost)
		wantLost(first)

		// With the same holder and a clock that is behind, only the epoch tells.
		second := s.acquire(key, "a", true)
		s.now = start
		wantLost(first)
		_, err := second.Finish(s.Context(), ledger.Preview{State: ledger.Ready})
		s.is(err, nil)
		wantLost(second)
		s.equal("state", s.get(key).State, ledger.Ready)
		s.equal("lease", s.get(key).Lease, ledger.Claim{Epoch: 2, Until: start})
	})
}

func TestAWakeDuringAPassSurvivesIt(t *testing.T) {
	onEachBackend(t, func(s *store) {
		s.wake(key, ledger.Note{})
		lease := s.acquire(key, "a", true)
		s.wake(key, ledger.Note{Installation: 5, Command: &ledger.Command{ID: "late"}})
		record, err := lease.Finish(s.Context(), ledger.Preview{Handled: 1, DeployDue: start.Add(time.Hour)})
		s.is(err, nil)
		s.equal("returned record", &record, s.get(key))
		s.equal(
			"inbox",
			record.Inbox,
			ledger.Inbox{Wakes: 2, WokenAt: start, Installation: 5, Commands: []ledger.Command{{ID: "late"}}},
		)
		s.equal("due", record.Due(), start)
		s.acquire(key, "b", true)
	})
}

func TestDueTimesSurviveARestart(t *testing.T) {
	onEachBackend(t, func(s *store) {
		s.acquire(key, "a", false)
		_, err := s.ledger.Get(s.Context(), key)
		s.is(err, ledger.ErrNotFound)

		due := start.Add(time.Hour + 1)
		s.pass(key, ledger.Preview{DeployDue: due.Add(time.Hour), ReportDue: due})
		s.reopen()
		s.equal("due", s.get(key).Due(), due)
		s.now = due.Add(-1)
		s.acquire(key, "b", false)
		s.now = due
		s.is(s.acquire(key, "b", true).Save(s.Context(), ledger.Preview{Handled: 1}), nil)

		// That pass dies with nothing scheduled.
		s.reopen()
		s.equal("due after a crash", s.get(key).Due(), due.Add(term))
		s.now = due.Add(term)
		s.acquire(key, "c", true)
	})
}
