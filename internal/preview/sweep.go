package preview

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

const (
	// omissionsToUnlist is how many complete listings in a row must leave a
	// repository out before a pass may ask whether it is gone.
	omissionsToUnlist = 2
	// maxRepairs is how many findings the ledger keeps of a sweep.
	maxRepairs    = 50
	maxWakeErrors = 10
	// sweepAgain is how soon a sweep follows one that has left a question open.
	sweepAgain = 5 * time.Second
)

// Swept is what a driver owes after asking for a sweep.
type Swept struct {
	// Due holds the passes that are needed now or before the next sweep.
	Due []Next
	// Again is when to ask again, if that is before the usual interval.
	Again time.Time
}

// Sweep compares GitHub, the ledger and the cloud, and marks as due whatever
// disagrees. It decides nothing and changes nothing outside the ledger: the
// pass that follows reads everything again, directly.
//
// Replicas take turns. Nothing happens while another is sweeping, or if a sweep
// began less than rest ago and none was requested since. What could not be
// listed is logged and left for the next sweep; an error is the ledger's.
func (m *Manager) Sweep(ctx context.Context, rest time.Duration) (Swept, error) {
	m.AnnounceSettings(ctx)
	if mayDeploy, err := m.MayDeploy(ctx); !mayDeploy {
		return Swept{}, cmp.Or(err, errOtherSettings)
	}
	lease, again, err := m.Ledger.AcquireSweep(ctx, m.Replica, m.Lease, rest)
	if lease == nil {
		return Swept{Again: again}, err
	}
	result := ledger.SweepResult{Started: m.Now()}
	ctx, ended := m.Observer.Sweep(ctx)
	var records []ledger.Record
	defer func() { ended(result, records) }()
	held, stop := m.keepAlive(ctx, lease.Renew)
	swept, err := func() (Swept, error) {
		defer stop()
		survey, err := m.surveyAndRebuild(held)
		if survey == nil {
			return Swept{}, err
		}
		records = survey.records
		swept, repairErr := m.repair(held, survey, &result)
		return swept, errors.Join(err, repairErr)
	}()
	if err != nil && ctx.Err() == nil {
		result.Error = report.Excerpt(err.Error())
		m.Log.LogAttrs(ctx, slog.LevelError, "sweep incomplete", slog.Any("error", err))
	}
	result.Finished = m.Now()
	m.Log.LogAttrs(ctx, slog.LevelInfo, "sweep finished", slog.Int("woken", result.Woken), slog.Duration("took", result.Finished.Sub(result.Started)))

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	requested, err := lease.Finish(ctx, result)
	if requested {
		swept.Again = m.Now().Add(sweepAgain)
	}
	return swept, err
}

// repair marks as due what a survey shows to disagree.
func (m *Manager) repair(ctx context.Context, survey *survey, result *ledger.SweepResult) (Swept, error) {
	errs := []error{m.countOmissions(ctx, survey), m.saveCursors(ctx, survey.lost)}

	var swept Swept
	for _, finding := range m.compare(survey) {
		if err := m.Ledger.Wake(ctx, finding.Key, finding.note); err != nil {
			// One record's trouble must not hide the rest, but the ledger may be down.
			if errs = append(errs, err); len(errs) > maxWakeErrors && !errors.Is(err, ledger.ErrUnreadable) {
				break
			}
			continue
		}
		if result.Woken++; result.Woken <= maxRepairs {
			result.Repairs = append(result.Repairs, ledger.Repair{Key: finding.Key, Why: finding.Why})
		}
		swept.Due = append(swept.Due, Next{Key: finding.Key, Due: m.Now()})
		m.Log.LogAttrs(ctx, slog.LevelInfo, "sweep found a difference", slog.String("record", finding.Key.String()), slog.String("why", finding.Why))
	}
	for i := range survey.records {
		record := &survey.records[i]
		// The replica that knew of it may be gone.
		if due := record.Due(); !due.IsZero() && due.Before(survey.began.Add(2*m.SweepInterval)) {
			swept.Due = append(swept.Due, Next{Key: record.Key, Due: due})
		}
		if record.Stuck(survey.began) {
			m.Log.LogAttrs(ctx, slog.LevelError, "teardown is stuck",
				slog.String("record", record.Key.String()), slog.String("repository", record.Pull.Repository), slog.Int("pr", record.Key.Number))
		}
	}
	_, err := m.Ledger.Purge(ctx)
	return swept, errors.Join(append(errs, err)...)
}

// Differences returns what a sweep would mark as due, and writes nothing. With
// an error, it is what could be told from the listings that worked.
func (m *Manager) Differences(ctx context.Context) ([]Finding, error) {
	survey, err := m.survey(ctx)
	if survey == nil {
		return nil, err
	}
	return m.compare(survey), err
}

// countOmissions stores, for each repository that has previews, how many
// complete listings in a row have left it out.
func (m *Manager) countOmissions(ctx context.Context, s *survey) error {
	var errs []error
	for _, id := range s.repositoryIDs() {
		stored, count := s.repositories[id].Omitted, s.omissions(id)
		if count == stored {
			continue
		}
		_, err := m.Ledger.UpdateRepository(ctx, id, func(repo *ledger.Repository) bool {
			repo.Omitted = count
			return true
		})
		if err == nil && count == 1 {
			err = m.Ledger.RequestSweep(ctx)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
