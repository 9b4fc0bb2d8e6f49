package preview

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
)

func (p *pass) limit() int { return p.Policy.Rule(p.rec.Pull.Repository).MaxPreviews }

// claimSlot reports whether the preview may exist. If not, it is in line, and
// whoever frees a slot wakes it.
func (p *pass) claimSlot(ctx context.Context) (granted bool, err error) {
	if p.rec.Resource(ledger.Slot()) == nil {
		if _, err := p.intend(ctx, ledger.Slot()); err != nil {
			return false, err
		}
	}
	limit, exists := p.limit(), slices.ContainsFunc(p.rec.Resources, isService)
	_, err = p.Ledger.UpdateRepository(ctx, p.at.Repo, func(repo *ledger.Repository) (changed bool) {
		granted, changed = repo.Claim(p.at.Number, limit, exists)
		return changed
	})
	return granted, err
}

func (p *pass) releaseSlot(ctx context.Context, _ ledger.Resource) (gone bool, _ error) {
	if err := p.lease.Check(); err != nil {
		return false, err
	}
	repo, err := p.Ledger.UpdateRepository(ctx, p.at.Repo, func(repo *ledger.Repository) bool { return repo.Release(p.at.Number) })
	if err != nil {
		return false, err
	}
	for _, number := range repo.Admissible(p.limit()) {
		key := ledger.Key{Repo: p.at.Repo, Number: number}
		if err := p.Ledger.Wake(ctx, key, ledger.Note{}); err != nil {
			return false, err
		}
		p.others = append(p.others, Next{Key: key, Due: p.Now()})
	}
	return true, nil
}
