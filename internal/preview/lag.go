package preview

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// trust is how far a read of a pull request can be acted on.
type trust int

const (
	// trusted: nothing contradicts it.
	trusted trust = iota
	// doubted: it may predate the newest event. It may move a preview forward,
	// but not remove it.
	doubted
	// outdated: acting on it would go back to an earlier state.
	outdated
)

// weigh compares a read with the newest event and with earlier reads, since
// GitHub's reads can lag both. It also returns when the contradiction arose;
// after lagWindow, the read wins.
func weigh(rec *ledger.Record, read ledger.Pull, now time.Time) (trust, time.Time) {
	known, event := rec.Pull, rec.Inbox.Announced
	seenBefore := read.Head != known.Head && slices.ContainsFunc(rec.History, func(e ledger.Event) bool { return e.Commit == read.Head })
	announced := event != nil && event.Seq > rec.Confirmed && !event.Opened && read.Equal(event.Facts)
	older := read.UpdatedAt.Before(known.UpdatedAt) || read.UpdatedAt.Equal(known.UpdatedAt) && seenBefore && !announced
	if older && !read.Equal(known.Facts) && now.Sub(rec.PullChanged) < lagWindow {
		return outdated, rec.PullChanged
	}
	if event == nil || now.Sub(event.ReceivedAt) >= lagWindow || !contradicts(read, event, event.Seq <= rec.Confirmed) {
		return trusted, time.Time{}
	}
	if seenBefore || read.Head != known.Head && read.Head == event.Before {
		return outdated, event.ReceivedAt
	}
	return doubted, event.ReceivedAt
}

// contradicts reports whether read may be the state from before event.
func contradicts(read ledger.Pull, event *ledger.Announcement, confirmed bool) bool {
	newer, tie := read.UpdatedAt.After(event.UpdatedAt), read.UpdatedAt.Equal(event.UpdatedAt)
	switch {
	case read.Equal(event.Facts) || event.Opened:
		return false
	case read.Head == event.Before && read.Head != event.Head:
		// The head can lag while the rest of the read is fresh.
		return !confirmed || !newer
	case confirmed || newer:
		return false
	default:
		// Within one second, "closed" can come before an event only if that
		// event reopened.
		return !tie || read.Open || event.Reopened
	}
}
