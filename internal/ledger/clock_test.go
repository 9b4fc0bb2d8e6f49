package ledger_test

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

const year = 365 * 24 * time.Hour

func TestALeaseFromAClockFarAheadLastsOneTerm(t *testing.T) {
	onEachBackend(t, func(s *store) {
		s.now = start.Add(year)
		s.wake(key, ledger.Note{})
		s.acquire(key, "a", true)
		_, _, err := s.ledger.AcquireSweep(s.Context(), "a", term, 0)
		s.is(err, nil)

		s.now = start
		s.acquire(key, "b", false)
		_, again, err := s.ledger.AcquireSweep(s.Context(), "b", term, 0)
		s.is(err, nil)
		s.equal("the sweep's next try", again, start.Add(term))
		s.now = start.Add(term)
		s.acquire(key, "b", true)
	})
}

func TestWaitsFromAClockFarAheadKeepTheirLength(t *testing.T) {
	onEachBackend(t, func(s *store) {
		s.now = start.Add(year)
		s.pass(key, ledger.Preview{DeployDue: s.now.Add(time.Minute)})
		sweep, _, err := s.ledger.AcquireSweep(s.Context(), "a", term, 0)
		s.is(err, nil)
		_, err = sweep.Finish(s.Context(), ledger.SweepResult{Started: s.now})
		s.is(err, nil)

		s.now = start
		records, err := s.ledger.List(s.Context())
		s.is(err, nil)
		s.equal("listed due time", records[0].Due(), start.Add(time.Minute))
		s.acquire(key, "b", false)
		s.now = start.Add(time.Minute)
		s.acquire(key, "b", true)
		sweep, _, err = s.ledger.AcquireSweep(s.Context(), "b", term, time.Hour)
		s.is(err, nil)
		s.equal("a sweep is due", sweep != nil, true)
	})
}
