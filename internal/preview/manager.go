// Package preview is the manager. A pass takes one pull request's lease,
// observes, decides, writes its intent, acts and reports; the sweep finds the
// pull requests that need a pass.
//
// It imports no SDK, never sleeps and starts no goroutine, so that the
// simulation can run it step by step. A pass never waits for a rollout: it says
// when it is next due and which operations are worth watching.
package preview

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// World is everything outside the manager.
type World struct {
	Ledger *ledger.Ledger
	GitHub GitHub
	Cloud  Cloud
	Parser *config.Parser
	// Replica is unique to this process.
	Replica string
	Now     func() time.Time
	// Random returns a number in [0, 1).
	Random func() float64
	// Repeat calls f at every interval until the returned function is called,
	// which waits for a call in progress. It keeps leases alive.
	Repeat func(interval time.Duration, f func()) (stop func())
	Log    *slog.Logger
	// Observer may be nil.
	Observer Observer
}

// Manager runs passes and sweeps. It is safe for concurrent use, and any number
// can share one ledger.
type Manager struct {
	Settings
	World
	configs *lru.Cache[configKey, configFile]
	// announced means that the ledger has the server's settings.
	announced atomic.Bool
}

// NewManager returns a manager.
func NewManager(settings Settings, world World) *Manager {
	configs, _ := lru.New[configKey, configFile](256) // Only a size below 1 is an error.
	if world.Observer == nil {
		world.Observer = unobserved{}
	}
	return &Manager{Settings: settings, World: world, configs: configs}
}

func nextOf(record *ledger.Record) Next {
	next := Next{Key: record.Key, Due: record.Due(), Held: record.Lease.Holder != ""}
	for _, resource := range record.Resources {
		if resource.Operation != "" && !next.Due.IsZero() {
			next.Watch = append(next.Watch, resource.Operation)
		}
	}
	return next
}

// Pending returns what the ledger has due, now or later. With an error it
// returns what it could read.
func (m *Manager) Pending(ctx context.Context) ([]Next, error) {
	records, err := m.Ledger.List(ctx)
	var pending []Next
	for i := range records {
		if next := nextOf(&records[i]); !next.Due.IsZero() {
			pending = append(pending, next)
		}
	}
	return pending, err
}

func (m *Manager) owner(key ledger.Key) spec.Owner {
	return spec.Owner{App: m.App, Repo: key.Repo, Number: key.Number}
}

// keepAlive renews a lease until stop is called, and cancels the context if a
// renewal finds the lease lost.
func (m *Manager) keepAlive(ctx context.Context, renew func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stopRenewing := m.Repeat(m.Lease/3, func() {
		if err := renew(ctx); lost(err) {
			cancel(err)
		}
	})
	return ctx, func() {
		stopRenewing()
		cancel(nil)
	}
}
