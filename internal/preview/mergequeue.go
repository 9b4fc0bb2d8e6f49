package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// A merge queue's commits get a check and no preview, so that a required check
// does not stall the queue. They share the record with number 0.

// admitMergeGroups notes the check that each queued commit is owed.
func (p *pass) admitMergeGroups() {
	for _, command := range p.rec.Inbox.Commands {
		if command.Verb == ledger.VerbMergeGroup {
			p.rec.Published.OweCheck(command.Argument, 1)
			p.rec.Controls.MarkDone(command)
		}
	}
}

// surveyMergeQueues finds the queued commits whose events were lost. It asks
// only where an open pull request has our check.
func (m *Manager) surveyMergeQueues(ctx context.Context, s *survey) error {
	checked := map[int64]bool{}
	for i := range s.records {
		record := &s.records[i]
		if _, open := s.listed[record.Key.Repo].open[record.Key.Number]; open && len(record.Published.Checks) > 0 {
			checked[record.Key.Repo] = true
		}
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(checked)) {
		repo := s.listed[id]
		missed, err := m.missedMergeGroups(ctx, repo)
		s.mergeGroups = append(s.mergeGroups, missed...)
		if err != nil {
			errs = append(errs, fmt.Errorf("list the merge queue of %s: %w", repo.Name, err))
		}
		if fault.Is(err, fault.Throttled) {
			break
		}
	}
	return errors.Join(errs...)
}

func (m *Manager) missedMergeGroups(ctx context.Context, repo listedRepository) (missed []Finding, _ error) {
	key := ledger.Key{Repo: repo.ID}
	commits, err := m.GitHub.QueuedCommits(ctx, Target{Key: key, Installation: repo.installation})
	if len(commits) == 0 || err != nil {
		return nil, fault.Ignore(err, fault.NotFound)
	}
	// Between groups the record is a tombstone, which no listing has.
	record, err := m.Ledger.Get(ctx, key)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return nil, err
	}
	// A branch that is only named like the queue's must not pass a pull request.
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
