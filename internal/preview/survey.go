package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// survey is what one sweep listed. Any listing but the ledger's may be missing,
// and then says nothing: neither that a thing is there, nor that it is not.
type survey struct {
	began time.Time

	// marked holds each pull request's resources, as the cloud has them, and
	// listedKinds the watched kinds whose listing was complete.
	marked      map[ledger.Key][]ledger.Resource
	listedKinds []ledger.Kind
	// markedByOthers holds the same under other Apps, of which ours may once have been one.
	markedByOthers map[ledger.Key][]ledger.Resource

	// listed holds the repositories that an allowed installation covers. It is
	// nil if the installations could not be listed.
	listed map[int64]listedRepository
	// silent holds the installations that are suspended or did not answer.
	silent []int64

	records      []ledger.Record
	repositories map[int64]ledger.Repository
	// installations holds the one through which each repository that has a
	// record was last seen.
	installations map[int64]int64
	// mergeGroups are the queued commits that the ledger has not heard of.
	mergeGroups []Finding
	lost        lostCommands
}

type listedRepository struct {
	Repository
	installation int64
	// open is nil if the pull requests could not be listed.
	open map[int]ledger.Pull
}

// survey reads the ledger last, so that whatever a pass created before the
// cloud was listed is already in its record. It returns nil without the ledger.
func (m *Manager) survey(ctx context.Context) (*survey, error) {
	s := &survey{began: m.Now(), repositories: map[int64]ledger.Repository{}, installations: map[int64]int64{}}
	errs := []error{m.surveyCloud(ctx, s), m.surveyGitHub(ctx, s)}
	repositories, err := m.Ledger.Repositories(ctx)
	if errs = append(errs, err); err != nil && !errors.Is(err, ledger.ErrUnreadable) {
		return nil, errors.Join(errs...)
	}
	s.records, err = m.Ledger.List(ctx)
	if errs = append(errs, err); err != nil && !errors.Is(err, ledger.ErrUnreadable) {
		return nil, errors.Join(errs...)
	}
	for _, repo := range repositories {
		s.repositories[repo.ID] = repo
	}
	for i := range s.records {
		s.installations[s.records[i].Key.Repo] = s.records[i].Inbox.Installation
	}
	s.lost = m.surveyComments(ctx, s)
	return s, errors.Join(append(errs, m.surveyMergeQueues(ctx, s))...)
}

// marked is a resource in a listing.
type marked struct {
	ledger.Resource
	marks spec.Marks
}

func (m *Manager) surveyCloud(ctx context.Context, s *survey) error {
	s.marked, s.markedByOthers = map[ledger.Key][]ledger.Resource{}, map[ledger.Key][]ledger.Resource{}
	var errs []error
	for _, kind := range kinds() {
		if kind.list == nil {
			continue
		}
		found, err := kind.list(m, ctx)
		if err != nil {
			// An operator who does not use a kind need not let us list it.
			if !kind.optional || !fault.Is(err, fault.Refused) {
				errs = append(errs, fmt.Errorf("list each %s: %w", kind.name, err))
			}
			continue
		}
		if kind.watched {
			s.listedKinds = append(s.listedKinds, kind.name)
		}
		for _, r := range found {
			key := ledger.Key{Repo: r.marks.Repo, Number: r.marks.Number}
			if r.marks.App == m.App {
				s.marked[key] = append(s.marked[key], r.Resource)
			} else if r.marks.App != 0 {
				s.markedByOthers[key] = append(s.markedByOthers[key], r.Resource)
			}
		}
	}
	return errors.Join(errs...)
}

func (m *Manager) surveyGitHub(ctx context.Context, s *survey) error {
	installations, err := m.GitHub.Installations(ctx)
	if err != nil {
		return fmt.Errorf("list installations: %w", err)
	}
	s.listed = map[int64]listedRepository{}
	var errs []error
	for _, installation := range installations {
		if !m.Owners.Allow(installation.Account) {
			continue
		}
		var repositories []Repository
		var err error
		if !installation.Suspended {
			repositories, err = m.GitHub.Repositories(ctx, installation.ID)
		}
		if errs = append(errs, err); err != nil || installation.Suspended {
			s.silent = append(s.silent, installation.ID)
			continue
		}
		for _, repo := range repositories {
			listed := listedRepository{Repository: repo, installation: installation.ID}
			listed.open, err = m.openPulls(ctx, listed)
			s.listed[repo.ID] = listed
			if fault.Is(err, fault.NotFound) {
				m.Log.LogAttrs(ctx, slog.LevelWarn, "GitHub will not list a repository's pull requests",
					slog.String("repository", repo.Name), slog.Any("error", err))
				continue
			}
			// Once GitHub asks us to wait, every further repository says the same.
			if err != nil && (!fault.Is(err, fault.Throttled) || !slices.ContainsFunc(errs, func(e error) bool { return fault.Is(e, fault.Throttled) })) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

func (m *Manager) openPulls(ctx context.Context, repo listedRepository) (map[int]ledger.Pull, error) {
	open := map[int]ledger.Pull{}
	if repo.NothingOpen {
		return open, nil
	}
	pulls, err := m.GitHub.OpenPulls(ctx, Target{Key: ledger.Key{Repo: repo.ID}, Installation: repo.installation})
	if err != nil {
		return nil, err
	}
	for _, pull := range pulls {
		open[pull.Number] = pull
	}
	return open, nil
}

// repositoryIDs returns, in order, the repositories that the ledger knows.
func (s *survey) repositoryIDs() []int64 {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.installations)), maps.Keys(s.repositories))
	slices.Sort(ids)
	return slices.Compact(ids)
}

// omissions returns how many complete listings in a row, this one included,
// have left a repository out.
func (s *survey) omissions(id int64) int {
	installation, hasRecords := s.installations[id]
	if _, listed := s.listed[id]; listed || !hasRecords {
		return 0
	}
	if s.listed == nil || slices.Contains(s.silent, installation) {
		return s.repositories[id].Omitted
	}
	return min(s.repositories[id].Omitted+1, omissionsToUnlist)
}
