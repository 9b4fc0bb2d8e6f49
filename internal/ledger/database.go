package ledger

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// Database is the progress of one database of preview.yaml. It holds no credential.
type Database struct {
	// Name is the key in preview.yaml.
	Name string `json:"name"`
	// From is the template that the database was cloned from, or is being cloned from.
	From string `json:"from,omitempty"`
	// Ready means that the preview can use the database.
	Ready bool `json:"ready,omitempty"`
	// Cause and Message say why the last try to create the database failed, until a try succeeds.
	Cause   fault.Cause `json:"cause,omitempty"`
	Message string      `json:"message,omitempty"`
	Retry
	Rehearsal Rehearsal `json:"rehearsal,omitzero"`

	Unknown UnknownFields `json:",inline"`
}

// Rehearsal is what the pull request's migrations have done to a database.
type Rehearsal struct {
	// After is the value of Hooks.Migrated when the schema was last compared.
	After string `json:"after,omitempty"`
	// Commit and Took describe the last migration that changed the schema, or else the first migration.
	// Took is zero if it is not known.
	Commit string        `json:"commit,omitempty"`
	Took   time.Duration `json:"took,omitempty"`
	// Changes are the first differences from the schema that the database began with, drops first.
	// Total counts all the differences, and Fingerprint identifies them.
	Changes     []spec.SchemaChange `json:"changes,omitempty"`
	Total       int                 `json:"total,omitempty"`
	Fingerprint string              `json:"fingerprint,omitempty"`
}

// Database returns the database with that name in preview.yaml, or nil.
func (p *Preview) Database(name string) *Database {
	for i := range p.Databases {
		if p.Databases[i].Name == name {
			return &p.Databases[i]
		}
	}
	return nil
}
