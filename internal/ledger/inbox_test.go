package ledger_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestTheNewerAnnouncementWinsInEitherOrder(t *testing.T) {
	type event = ledger.Announcement
	open := func(head string) ledger.Facts { return ledger.Facts{Head: head, Open: true} }
	closed, later := ledger.Facts{Head: "a"}, start.Add(time.Second)
	onEachBackend(t, func(s *store) {
		at := key
		for name, pair := range map[string][2]event{
			"closed, reopened later": {{Facts: closed, UpdatedAt: start},
				{Facts: open("a"), Reopened: true, UpdatedAt: later}},
			"reopened, closed later": {{Facts: open("a"), Reopened: true, UpdatedAt: start},
				{Facts: closed, UpdatedAt: later}},
			"opened, pushed at once":   {{Facts: open("a"), Opened: true}, {Facts: open("c"), Before: "b"}},
			"two pushes at once":       {{Facts: open("b"), Before: "a"}, {Facts: open("c"), Before: "b"}},
			"labelled, pushed at once": {{Facts: open("a")}, {Facts: open("b"), Before: "a"}},
			"labelled, closed at once": {{Facts: open("a")}, {Facts: closed}},
		} {
			for first := range 2 {
				at.Number++
				s.wake(at, ledger.Note{Announced: &pair[first]})
				s.wake(at, ledger.Note{Announced: &pair[1-first]})
				want := pair[1]
				want.ReceivedAt, want.Seq = start, int64(2-first)
				s.equal(name, s.get(at).Inbox, ledger.Inbox{Wakes: 2, WokenAt: start, Announced: &want})
			}
		}
		s.wake(key, ledger.Note{Announced: &event{Facts: open("b"), Before: "a", UpdatedAt: start}})
		s.wake(key, ledger.Note{Announced: &event{Facts: open("b"), UpdatedAt: later}})
		s.equal("the replaced head, after a label", s.get(key).Inbox.Announced.Before, "a")
	})
}

func TestACommandIsKeptOnceAndTheInboxIsBounded(t *testing.T) {
	onEachBackend(t, func(s *store) {
		command := func(n int) ledger.Note { return ledger.Note{Command: &ledger.Command{ID: strconv.Itoa(n)}} }
		var want []ledger.Command
		for n := range ledger.MaxCommands {
			s.wake(key, command(n))
			want = append(want, *command(n).Command)
		}
		s.wake(key, command(0))
		s.is(s.ledger.Wake(s.Context(), key, command(-1)), ledger.ErrInboxFull)
		s.equal("a full inbox", s.get(key).Inbox.Commands, want)

		s.pass(key, ledger.Preview{Controls: ledger.Controls{Done: []string{"0"}}})
		s.wake(key, command(0))
		s.wake(key, command(-1))
		s.equal("after one was done and redelivered", s.get(key).Inbox.Commands, append(want[1:], ledger.Command{ID: "-1"}))
	})
}

func TestAFoundResourceWaitsUntilItIsTracked(t *testing.T) {
	onEachBackend(t, func(s *store) {
		found := []ledger.Resource{
			{Kind: ledger.KindService, Ref: spec.Ref{Name: "a"}},
			{Kind: ledger.KindService, Ref: spec.Ref{Name: "b"}},
		}
		s.wake(key, ledger.Note{Found: found})
		s.wake(key, ledger.Note{Found: found})
		s.pass(key, ledger.Preview{Resources: found[:1]})
		s.equal("found", s.get(key).Inbox.Found, found[1:])
	})
}

func TestOnlyASightingClearsUnlisted(t *testing.T) {
	onEachBackend(t, func(s *store) {
		var got []bool
		for _, note := range []ledger.Note{{Installation: 5}, {Unlisted: true}, {}, {Installation: 6}} {
			s.wake(key, note)
			got = append(got, s.get(key).Inbox.Unlisted)
		}
		s.equal("unlisted", got, []bool{false, true, true, false})
	})
}
