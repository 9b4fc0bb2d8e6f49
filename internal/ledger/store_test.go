package ledger_test

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/firestore"
	"github.com/previewbot/previewbot/internal/ledger/ledgertest"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
)

const term = time.Minute

var (
	start = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	key   = ledger.Key{Repo: 42, Number: 69}
)

// store is one test's ledger, with a clock that the test moves.
type store struct {
	*testing.T
	ledger  *ledger.Ledger
	backend ledger.Backend
	now     time.Time
	open    func() (ledger.Backend, error)
}

func onEachBackend(t *testing.T, test func(*store)) {
	run := func(t *testing.T, open func() (ledger.Backend, error)) {
		s := &store{T: t, now: start, open: open}
		s.reopen()
		defer func() { _ = s.backend.Close() }()
		test(s)
	}
	t.Run("sqlite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "ledger.db")
		run(t, func() (ledger.Backend, error) { return sqlite.Open(t.Context(), path) })
	})
	t.Run("firestore", func(t *testing.T) {
		ledgertest.FirestoreEmulator(t)
		collection := rand.Text()
		run(t, func() (ledger.Backend, error) { return firestore.Open(t.Context(), "previewbot-test", "", collection) })
	})
}

func (s *store) reopen() {
	if s.backend != nil {
		s.is(s.backend.Close(), nil)
	}
	backend, err := s.open()
	s.is(err, nil)
	s.backend = backend
	s.ledger = s.replica()
}

// replica shares only the backend and the clock with s.ledger.
func (s *store) replica() *ledger.Ledger {
	return ledger.New(ledger.TablesOn(s.backend), func() time.Time { return s.now })
}

func (s *store) is(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

func (s *store) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *store) wake(key ledger.Key, note ledger.Note) {
	s.Helper()
	s.is(s.ledger.Wake(s.Context(), key, note), nil)
}

func (s *store) get(key ledger.Key) *ledger.Record {
	s.Helper()
	record, err := s.ledger.Get(s.Context(), key)
	s.is(err, nil)
	return &record
}

func (s *store) acquire(key ledger.Key, holder string, want bool) *ledger.Lease {
	s.Helper()
	lease, _, err := s.ledger.Acquire(s.Context(), key, holder, term)
	if err != nil || (lease != nil) != want {
		s.Fatalf("Acquire by %s = %v, %v; want a lease: %t", holder, lease != nil, err, want)
	}
	return lease
}

// pass wakes a record, and handles that by storing p.
func (s *store) pass(key ledger.Key, p ledger.Preview) {
	s.Helper()
	s.wake(key, ledger.Note{})
	p.Handled = s.get(key).Inbox.Wakes
	_, err := s.acquire(key, "a", true).Finish(s.Context(), p)
	s.is(err, nil)
}
