package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func (s *store) wantPurged(want int) {
	s.Helper()
	if got, err := s.ledger.Purge(s.Context()); err != nil || got != want {
		s.Errorf("Purge = %d, %v; want %d", got, err, want)
	}
}

func (s *store) wantListed(wantErr error, want ...int) {
	s.Helper()
	records, err := s.ledger.List(s.Context())
	s.is(err, wantErr)
	var got []int
	for _, record := range records {
		got = append(got, record.Key.Number)
	}
	s.equal("listed", got, want)
}

func TestOnlyFinishedRecordsExpire(t *testing.T) {
	const day = 24 * time.Hour
	closed := ledger.Verdict{Reason: ledger.Closed}
	onEachBackend(t, func(s *store) {
		for number, p := range map[int]ledger.Preview{
			1: {Verdict: closed},
			2: {Verdict: closed, Resources: []ledger.Resource{{Kind: "a kind from the future"}}},
			3: {Verdict: closed, ReportDue: start.Add(time.Hour)},
			4: {Verdict: ledger.Verdict{Reason: ledger.Expired}},
			5: {},
			6: {Verdict: closed},
		} {
			s.pass(ledger.Key{Repo: 1, Number: number}, p)
		}
		s.wake(ledger.Key{Repo: 1, Number: 6}, ledger.Note{})
		s.wantListed(nil, 2, 3, 4, 5, 6)
		s.now = start.Add(7 * day) // GitHub Enterprise Server can still redeliver.
		s.wantPurged(0)
		s.now = start.Add(1000 * day)
		s.wantPurged(1)
		_, err := s.ledger.Get(s.Context(), ledger.Key{Repo: 1, Number: 1})
		s.is(err, ledger.ErrNotFound)
		s.wantListed(nil, 2, 3, 4, 5, 6)
	})
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	onEachBackend(t, func(s *store) {
		s.wake(key, ledger.Note{})
		for i, body := range []string{
			fmt.Sprintf(`{"format": %d, "value": {"inbox": {"wakes": 1}}}`, ledger.Format+1),
			fmt.Sprintf(`{"format": %d, "value": ["another shape"]}`, ledger.Format+1),
			fmt.Sprintf(`{"value": {"inbox": {"wokenAt": "another form"}}, "format": %d}`, ledger.Format+1),
			fmt.Sprintf(`{"format":%d,"value":{"key":{"re`, ledger.Format+1),
			fmt.Sprintf(`{"format":%d`, ledger.Format+1),
			`{"format": 99999999999999999999, "value": {}}`,
		} {
			at := ledger.Key{Repo: 1, Number: i + 1}
			version, err := s.backend.Put(
				s.Context(),
				ledger.Document{ID: at.String(), Group: "previews", Expires: start.Add(-time.Hour), Body: []byte(body)},
			)
			s.is(err, nil)
			s.is(s.ledger.Wake(s.Context(), at, ledger.Note{}), ledger.ErrUnreadable)
			_, _, err = s.ledger.Acquire(s.Context(), at, "a", term)
			s.is(err, ledger.ErrUnreadable)
			s.wantPurged(0)
			s.wantListed(ledger.ErrUnreadable, key.Number)
			doc, err := s.backend.Get(s.Context(), at.String())
			s.is(err, nil)
			s.equal("version of "+body, doc.Version, version)
		}
	})
}
