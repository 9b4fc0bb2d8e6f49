package ledger_test

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestReplicasTakeTurnsToSweep(t *testing.T) {
	const rest = 5 * time.Minute
	onEachBackend(t, func(s *store) {
		acquire := func(holder string, wantAgain time.Time) *ledger.SweepLease {
			s.Helper()
			lease, again, err := s.ledger.AcquireSweep(s.Context(), holder, term, rest)
			if err != nil || !again.Equal(wantAgain) || (lease != nil) != wantAgain.IsZero() {
				s.Fatalf("AcquireSweep by %s = %t, %v, %v; want to ask again at %v", holder, lease != nil, again, err, wantAgain)
			}
			return lease
		}
		finish := func(lease *ledger.SweepLease, wantRequested bool) {
			s.Helper()
			requested, err := lease.Finish(s.Context(), ledger.SweepResult{Started: s.now, Woken: 3})
			s.is(err, nil)
			s.equal("requested meanwhile", requested, wantRequested)
		}
		paused := acquire("a", time.Time{})
		s.now = start.Add(term / 2)
		s.is(paused.Renew(s.Context()), nil)
		acquire("b", s.now.Add(term))

		s.now = s.now.Add(term)
		second := acquire("b", time.Time{})
		s.is(paused.Renew(s.Context()), ledger.ErrLeaseLost)
		_, err := paused.Finish(s.Context(), ledger.SweepResult{})
		s.is(err, ledger.ErrLeaseLost)

		s.is(s.ledger.RequestSweep(s.Context()), nil)
		finish(second, true)
		finish(acquire("a", time.Time{}), false)
		acquire("b", s.now.Add(rest))
		last, err := s.ledger.LastSweep(s.Context())
		s.is(err, nil)
		s.equal("last sweep", last, ledger.SweepResult{Started: s.now, Woken: 3})
		s.now = s.now.Add(rest)
		acquire("b", time.Time{})
	})
}
