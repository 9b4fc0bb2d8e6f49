package preview

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Turn is Pass, and also reports whether this call took the lease. Of any
// number of calls for one due time, exactly one does.
func (m *Manager) Turn(ctx context.Context, key ledger.Key) (_ []Next, ran bool, _ error) {
	lease, record, err := m.Ledger.Acquire(ctx, key, m.Replica, m.Lease)
	if err != nil {
		return nil, false, err
	}
	if lease == nil {
		record.Key = key
		return []Next{nextOf(&record)}, false, nil
	}
	p := &pass{Manager: m, lease: lease, rec: record.Clone(), at: Target{Key: key, Installation: record.Inbox.Installation}}
	p.run(ctx)
	nexts, err := p.finish(ctx)
	return nexts, true, err
}
