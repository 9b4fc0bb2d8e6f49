package source

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	oldHead = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newHead = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

func TestCheckFreshness(t *testing.T) {
	earlier, later := noon().Add(-time.Second), noon().Add(time.Second)
	read := func(head string, open bool, at time.Time) ledger.Pull {
		return ledger.Pull{Facts: ledger.Facts{Head: head, Open: open}, UpdatedAt: at}
	}
	push := &ledger.Announcement{
		Facts:      ledger.Facts{Head: newHead, Open: true},
		Before:     oldHead,
		UpdatedAt:  noon(),
		ReceivedAt: noon(),
		Seq:        1,
	}
	reopen := &ledger.Announcement{Facts: push.Facts, Reopened: true, UpdatedAt: noon(), ReceivedAt: noon(), Seq: 1}
	for name, test := range map[string]struct {
		known, read ledger.Pull
		event       *ledger.Announcement
		want        Freshness
	}{
		"first read":                {ledger.Pull{}, read(newHead, true, noon()), nil, Fresh},
		"agrees with the push":      {read(oldHead, true, earlier), read(newHead, true, noon()), push, Fresh},
		"only the head lags":        {read(oldHead, true, earlier), read(oldHead, true, later), push, Doubtful},
		"an unseen, replaced head":  {ledger.Pull{}, read(oldHead, true, earlier), push, Outdated},
		"older than the last read":  {read(newHead, true, noon()), read(oldHead, true, earlier), nil, Outdated},
		"closed just after a push":  {read(oldHead, true, earlier), read(newHead, false, noon()), push, Fresh},
		"closed, tied with reopen":  {read(newHead, false, earlier), read(newHead, false, noon()), reopen, Doubtful},
		"closed again after reopen": {read(newHead, false, earlier), read(newHead, false, later), reopen, Fresh},
	} {
		rec := &ledger.Record{
			Inbox:   ledger.Inbox{Announced: test.event},
			Preview: ledger.Preview{Pull: test.known, PullChanged: noon()},
		}
		if got, _ := CheckFreshness(rec, test.read, later); got != test.want {
			t.Errorf("%s: freshness %d, want %d", name, got, test.want)
		}
		if got, _ := CheckFreshness(rec, test.read, noon().Add(lagWindow)); got != Fresh {
			t.Errorf("%s: still not fresh after the window", name)
		}
	}
}
