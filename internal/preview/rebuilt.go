package preview

import (
	"context"
	"errors"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
)

// surveyAndRebuild is survey for a sweep, which may write. It rebuilds the
// damaged documents that a survey meets, and then surveys again.
func (m *Manager) surveyAndRebuild(ctx context.Context) (*survey, error) {
	s, err := m.survey(ctx)
	if !errors.Is(err, ledger.ErrDamaged) {
		return s, err
	}
	if failed := m.Ledger.Rebuild(ctx, err); failed != nil {
		return s, errors.Join(err, failed)
	}
	return m.survey(ctx)
}

// rediscover finds what a rebuilt record owned by the marks in the cloud, so
// that a close or a destroy need not wait for a sweep. Only the listing of
// services has to work: the sweep brings whatever another listing missed.
func (p *pass) rediscover(ctx context.Context) ([]ledger.Resource, error) {
	if !p.rec.Rebuilt {
		return nil, nil
	}
	var s survey
	if err := p.surveyCloud(ctx, &s); !slices.Contains(s.listedKinds, ledger.KindService) {
		return nil, err
	}
	// Without the repository's document, the sweep finds the slot.
	repo, _ := p.Ledger.Repository(ctx, p.at.Repo)
	s.repositories = map[int64]ledger.Repository{p.at.Repo: repo}
	p.rec.Rebuilt = false
	return untracked(&s, p.at.Key, &p.rec), nil
}
