package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// surveyMergeQueues finds the queued commits whose events were lost. It asks
// only where an open pull request has our check.
func (w Sweeper) surveyMergeQueues(ctx context.Context, s *survey) error {
	checked := map[int64]bool{}
	for i := range s.records {
		record := &s.records[i]
		if s.isOpen(record.Key) && len(record.Published.Checks) > 0 {
			checked[record.Key.Repo] = true
		}
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(checked)) {
		repo := s.listed[id]
		missed, err := w.missedMergeGroups(ctx, repo)
		s.mergeGroups = append(s.mergeGroups, missed...)
		if err != nil {
			errs = append(errs, fmt.Errorf("list the merge queue of %s: %w", repo.Name, err))
		}
		if throttled(err) {
			break
		}
	}
	return errors.Join(errs...)
}

func (w Sweeper) missedMergeGroups(ctx context.Context, repo listedRepository) (missed []Finding, _ error) {
	key := ledger.RepositoryKey(repo.ID)
	commits, err := w.GitHub.QueuedCommits(ctx, repo.target())
	if len(commits) == 0 || err != nil {
		return nil, fault.Ignore(err, fault.NotFound)
	}
	// Between groups the record is a tombstone, which no listing has.
	record, err := w.Ledger.Get(ctx, key)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return nil, err
	}
	// A branch that is only named like the queue's must not give a pull request's head
	// a passing check.
	for _, pull := range repo.open {
		commits = slices.DeleteFunc(commits, func(commit string) bool { return commit == pull.Head })
	}
	for _, commit := range commits[:min(len(commits), ledger.MaxCommands)] {
		if command := ledger.MergeGroup(commit); !record.Received(command) {
			missed = append(missed, Finding{
				Key: key, Repository: repo.Name, Why: fmt.Sprintf("%.7s is in the merge queue and has no check", commit),
				note: ledger.Note{Installation: repo.installation, Command: &command},
			})
		}
	}
	return missed, nil
}
