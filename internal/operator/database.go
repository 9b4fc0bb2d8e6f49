package operator

import (
	"fmt"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// Database is one database of a Preview.
type Database struct {
	// Name is the key in preview.yaml.
	Name string `json:"name"`
	// From is the template, and is empty for a database that began empty.
	From      string     `json:"from,omitempty"`
	Ready     bool       `json:"ready"`
	Migration *Migration `json:"migration,omitempty"`
}

// Migration is the last migration that changed a Database's schema, or else the first migration.
type Migration struct {
	Commit string `json:"commit"`
	// Seconds is zero if the time is not known.
	Seconds float64 `json:"seconds,omitempty"`
	// Changes are the first differences from the schema that the database began with. Total counts them all.
	Changes []spec.SchemaChange `json:"changes"`
	Total   int                 `json:"total"`
}

func databaseOf(database ledger.Database) Database {
	d := Database{Name: database.Name, From: database.From, Ready: database.Ready}
	if r := database.Rehearsal; r.Commit != "" {
		d.Migration = &Migration{
			Commit: r.Commit, Seconds: r.Took.Round(time.Millisecond).Seconds(),
			Changes: append([]spec.SchemaChange{}, r.Changes...), Total: r.Total,
		}
	}
	return d
}

// cells returns the database's row in `bot show`.
func (d Database) cells() []string {
	state, origin, migration := "not ready", "began empty", ""
	if d.Ready {
		state = "ready"
	}
	if d.From != "" {
		origin = "from " + d.From
	}
	if m := d.Migration; m != nil {
		migration = fmt.Sprintf("migrated at %.7s, schema changes: %d", m.Commit, m.Total)
	}
	return []string{d.Name, state, origin, migration}
}
