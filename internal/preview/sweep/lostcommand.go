package sweep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// The sweep recovers commands whose webhooks were lost. It lists a repository's
// comments from a cursor, which moves on once every listed command is in the ledger.

const (
	// maxCommandAge is how late a lost command is still carried out.
	maxCommandAge = 24 * time.Hour
	// commentLag is how long a comment may take to appear in a listing.
	commentLag = 10 * time.Minute
)

// lostCommands is what a sweep learnt from the listings of comments.
type lostCommands struct {
	findings []Finding
	// cursors holds each repository's cursor that is to move.
	cursors map[int64]time.Time
}

// surveyComments costs one listing for each repository that uses previews. The
// read is optional, so a failure is only logged.
func (w Sweeper) surveyComments(ctx context.Context, s *survey) lostCommands {
	lost := lostCommands{cursors: map[int64]time.Time{}}
	records := recordsTakingCommands(s)
	for _, id := range slices.Sorted(maps.Keys(records)) {
		repo, stored := s.listed[id], s.repositories[id].CommentsRead
		cursor := stored
		if cursor.IsZero() {
			cursor = firstCursor(records[id], s.began)
			lost.cursors[id] = cursor
		}
		// The bound moves once an hour, so that an unchanged listing keeps its ETag.
		oldest := s.began.Add(-maxCommandAge).Truncate(time.Hour)
		comments, err := w.GitHub.RecentComments(ctx, repo.target(), latest(cursor, oldest))
		if err != nil {
			w.Log.WarnContext(ctx, "could not look for lost commands",
				slog.String("repository", repo.Name), slog.Any("error", err))
			if throttled(err) {
				break
			}
			continue
		}
		findings, complete := missedCommands(repo, records[id], comments, cursor, s.began)
		lost.findings = append(lost.findings, findings...)
		next := s.began.Add(-commentLag)
		if complete && slices.ContainsFunc(comments, func(c RecentComment) bool { return c.Updated.Before(next) }) {
			lost.cursors[id] = latest(cursor, next)
		}
	}
	return lost
}

// recordsTakingCommands returns copies of the records of open pull requests that
// have a config, by repository and number.
func recordsTakingCommands(s *survey) map[int64]map[int]*ledger.Record {
	records := map[int64]map[int]*ledger.Record{}
	for _, record := range s.records {
		key := record.Key
		hasConfig := record.HasReported || record.Verdict.Reason == ledger.Idle
		if !s.isOpen(key) || !hasConfig {
			continue
		}
		if records[key.Repo] == nil {
			records[key.Repo] = map[int]*ledger.Record{}
		}
		records[key.Repo][key.Number] = &record
	}
	return records
}

// firstCursor returns the earliest time from which any record knows which commands
// were carried out. An earlier command may be known only to a ledger that was lost.
func firstCursor(records map[int]*ledger.Record, now time.Time) time.Time {
	for _, record := range records {
		now = ledger.Earliest(now, record.Controls.RecoverFrom)
	}
	return now
}

// missedCommands returns the commands that no record has received, as far as the
// inboxes have room. The listing is complete if there is no such command.
func missedCommands(
	repo listedRepository, records map[int]*ledger.Record, comments []RecentComment, cursor, now time.Time,
) (findings []Finding, complete bool) {
	complete = true
	for _, comment := range comments {
		record, command := records[comment.Number], comment.Command
		// Whoever edited a comment may not be its author.
		if record == nil || command == nil || !comment.Updated.Equal(comment.Created) {
			continue
		}
		if comment.Created.Before(latest(cursor, record.Controls.RecoverFrom, now.Add(-maxCommandAge))) {
			continue
		}
		if record.Received(*command) || record.Controls.Mutes(command.Author, now) {
			continue
		}
		complete = false
		if record.Admit(*command) {
			findings = append(findings, Finding{
				Key: record.Key, Repository: repo.Name,
				Why:  fmt.Sprintf("the command in comment %d never arrived", command.Comment),
				note: ledger.Note{Installation: repo.installation, Command: command},
			})
		}
	}
	return findings, complete
}

// saveCursors stores how far each repository's comments have been read.
func (w Sweeper) saveCursors(ctx context.Context, lost lostCommands) error {
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(lost.cursors)) {
		_, err := w.Ledger.UpdateRepository(ctx, id, func(repo *ledger.Repository) bool {
			moves := lost.cursors[id].After(repo.CommentsRead)
			repo.CommentsRead = latest(repo.CommentsRead, lost.cursors[id])
			return moves
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
