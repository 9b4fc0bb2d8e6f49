package control

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// strangersPerHour is how many people may be found to lack write access on one
	// pull request. Beyond that, only likely writers are asked about until the hour ends.
	strangersPerHour = 30
	// maxCommenters bounds each list of commenters in a record.
	maxCommenters = 100
	// maxFailedReads is how many permission reads may fail in one pass.
	maxFailedReads = 3
	// permissionRetry is the shortest wait after GitHub could not say who may command.
	permissionRetry = 5 * time.Second
)

// readPermissions says whether the authors of the waiting commands have write
// access. It leaves out an author about whom that is not known yet, and returns
// when to ask again.
func (c Commands) readPermissions(
	ctx context.Context, at ledger.Target, rec *ledger.Record,
) (canWrite map[string]bool, again time.Time) {
	canWrite = map[string]bool{}
	controls, commenters := &rec.Controls, &rec.Controls.Commenters
	failed := 0
	for _, command := range oneCommandPerAuthor(rec) {
		author := command.Author
		endStrangersHour(controls, c.Clock.Now())
		if controls.Mutes(author, c.Clock.Now()) {
			canWrite[author] = false
			continue
		}
		if len(commenters.Refused) >= strangersPerHour && !rec.LikelyWriter(command) {
			again = ledger.Earliest(again, controls.StrangersSince.Add(time.Hour))
			continue
		}
		writes, err := c.GitHub.CanWrite(ctx, at, author)
		if err == nil || fault.Is(err, fault.Refused) {
			canWrite[author] = writes
			notePermission(controls, author, writes, c.Clock.Now())
			continue
		}
		c.log(ctx, rec, slog.LevelWarn, "could not authorise a command", slog.Any("error", err))
		commenters.Unanswered = withLast(commenters.Unanswered, author)
		retry := c.Clock.RetryTime(fault.Of(err), commenters.Failures/4)
		again = ledger.Earliest(again, retry.Add(permissionRetry-time.Second))
		if failed++; failed == maxFailedReads {
			break
		}
	}
	commenters.Failures++
	if failed == 0 {
		commenters.Unanswered, commenters.Failures = nil, 0
	}
	return canWrite, again
}

// oneCommandPerAuthor gives the order of asking. Likely writers come first, and
// authors whose reads failed take turns at the end.
func oneCommandPerAuthor(rec *ledger.Record) (commands []ledger.Command) {
	for _, command := range rec.Inbox.Commands {
		sameAuthor := func(other ledger.Command) bool { return other.Author == command.Author }
		if command.FromComment() && !slices.ContainsFunc(commands, sameAuthor) {
			commands = append(commands, command)
		}
	}
	rank := func(command ledger.Command) int {
		failedAt := slices.Index(rec.Controls.Commenters.Unanswered, command.Author)
		if failedAt < 0 && rec.LikelyWriter(command) {
			return -2
		}
		return failedAt
	}
	slices.SortStableFunc(commands, func(a, b ledger.Command) int { return cmp.Compare(rank(a), rank(b)) })
	return commands
}

func notePermission(controls *ledger.Controls, author string, writes bool, now time.Time) {
	commenters := &controls.Commenters
	commenters.Unanswered = withoutLogin(commenters.Unanswered, author)
	if writes {
		commenters.Writers = withLast(commenters.Writers, author)
		commenters.Refused = withoutLogin(commenters.Refused, author)
		return
	}
	beginStrangersHour(controls, now)
	commenters.Writers = withoutLogin(commenters.Writers, author)
	commenters.Refused = withLast(commenters.Refused, author)
}

// answersStranger bounds the writes that people without write access can cause.
func answersStranger(controls *ledger.Controls, now time.Time) bool {
	beginStrangersHour(controls, now)
	controls.Strangers++
	return controls.Strangers <= ledger.StrangerRepliesPerHour
}

// beginStrangersHour starts an hour of counting, unless one is running.
func beginStrangersHour(controls *ledger.Controls, now time.Time) {
	endStrangersHour(controls, now)
	if controls.StrangersSince.IsZero() {
		controls.StrangersSince = now
	}
}

// endStrangersHour forgets the counts of an hour that is over.
func endStrangersHour(controls *ledger.Controls, now time.Time) {
	if now.Sub(controls.StrangersSince) >= time.Hour {
		controls.StrangersSince, controls.Strangers, controls.Commenters.Refused = time.Time{}, 0, nil
	}
}

// withLast returns a bounded copy of logins that ends with login.
func withLast(logins []string, login string) []string {
	logins = append(withoutLogin(logins, login), login)
	return logins[max(0, len(logins)-maxCommenters):]
}

func withoutLogin(logins []string, login string) []string {
	return slices.DeleteFunc(slices.Clone(logins), func(other string) bool { return other == login })
}
