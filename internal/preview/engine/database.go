package engine

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/database"
	"github.com/previewbot/previewbot/internal/preview/plan"
)

type databaseHandler struct {
	*deployment
	want database.Want
}

func (h databaseHandler) apply(ctx context.Context) component.Result {
	databases := h.databases
	databases.Lost, databases.HooksIdle = h.startOver, h.hooks.Idle
	return databases.Apply(ctx, h.want, h.secretValues[h.want.Password], h.rec.Database(h.want.Database.Role))
}

func (h databaseHandler) resources() []ledger.Resource { return []ledger.Resource{h.want.Database} }

type rehearsalHandler struct {
	*deployment
	want database.RehearsalWant
}

func (h rehearsalHandler) apply(ctx context.Context) component.Result {
	hooks := &h.rec.Hooks
	migration := database.Migration{ID: hooks.Migrated, Commit: h.rec.Pull.Head, Took: hooks.MigrateTook}
	return h.databases.Rehearse(ctx, h.want, migration, &h.rec.Database(h.want.Database.Role).Rehearsal)
}

func (rehearsalHandler) resources() []ledger.Resource { return nil }

// takeDatabases makes the record's databases those of the goal.
func (d *deployment) takeDatabases() {
	var databases []ledger.Database
	for _, planned := range d.goal.Plan.Databases {
		state := ledger.Database{Name: planned.Name, From: planned.From}
		if known := d.rec.Database(planned.Name); known != nil {
			state = *known
		}
		databases = append(databases, state)
	}
	d.rec.Databases = databases
}

// databaseUIDs identifies the data that the hooks work on. Call it once the databases are ready.
func (d *deployment) databaseUIDs() (uids []string) {
	for _, planned := range d.goal.Plan.Databases {
		uids = append(uids, d.tracker.Track(d.goal.Database(planned)).UID)
	}
	return uids
}

// awaitsTakeover reports whether the goal wants a database of r's name that is not ready yet. The two may be one
// database, on a server that the policy spells in two ways.
func (d *deployment) awaitsTakeover(r ledger.Resource) bool {
	for _, planned := range d.goal.Plan.Databases {
		if isDatabase(r) && planned.Database == r.Name {
			return !d.areReady(plan.ID{Kind: ledger.KindDatabase, Name: planned.Name})
		}
	}
	return false
}

func isDatabase(r ledger.Resource) bool { return r.Kind == ledger.KindDatabase }
