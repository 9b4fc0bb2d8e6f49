package database

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// The bounds on what the record keeps of a schema's changes.
const (
	maxChanges    = 60
	maxChangeText = 150
)

// RehearsalWant asks that the record says what the migrations have done to a database's schema.
type RehearsalWant struct{ Database ledger.Resource }

// Kind implements component.Want. No resource has this kind.
func (RehearsalWant) Kind() ledger.Kind { return "rehearsal" }

// Migration is the last run of migrate, which succeeded.
type Migration struct {
	// ID differs from one migration to the next.
	ID, Commit string
	Took       time.Duration
}

// Rehearse compares the schema once after each migration.
func (c Component) Rehearse(
	ctx context.Context, want RehearsalWant, migration Migration, state *ledger.Rehearsal,
) component.Result {
	if state.After == migration.ID {
		return component.Result{Phase: component.Ready}
	}
	changes, err := c.API.SchemaChanges(ctx, want.Database.Ref)
	if err != nil {
		return component.Error(err)
	}
	// A push with no new migration must not replace the time that the real migration took.
	if fingerprint := spec.Fingerprint(fmt.Sprint(changes)); fingerprint != state.Fingerprint {
		*state = ledger.Rehearsal{
			Commit: migration.Commit, Took: migration.Took,
			Changes: shortlist(changes), Total: len(changes), Fingerprint: fingerprint,
		}
	}
	state.After = migration.ID
	return component.Result{Phase: component.Ready}
}

// shortlist returns the changes that are stored. Drops come first, so that none is left out for an addition.
func shortlist(changes []spec.SchemaChange) []spec.SchemaChange {
	isDrop := func(change spec.SchemaChange) bool { return change.Action == spec.Dropped }
	drops := slices.DeleteFunc(slices.Clone(changes), func(change spec.SchemaChange) bool { return !isDrop(change) })
	kept := append(drops, slices.DeleteFunc(slices.Clone(changes), isDrop)...)[:min(len(changes), maxChanges)]
	for i := range kept {
		kept[i].Name = report.Cut(report.Excerpt(kept[i].Name), maxChangeText)
		kept[i].Detail = report.Cut(report.Excerpt(kept[i].Detail), maxChangeText)
	}
	return kept
}
