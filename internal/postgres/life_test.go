package postgres_test

import (
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestLifeOfADatabase(t *testing.T) {
	f := start(t, "log_statement=all")
	p := f.preview(1, "")
	p.run("CREATE TABLE notes (id serial PRIMARY KEY); INSERT INTO notes DEFAULT VALUES; CREATE EXTENSION citext")
	live := f.get(p.Ref)
	same(t, live, &spec.LiveDatabase{Ref: p.Ref, Marks: p.Marks, Stamp: p.Stamp, Stage: spec.Created, UID: live.UID})
	listed, err := f.replica().List(t.Context(), f.Address)
	f.must(err)
	same(t, listed, []*spec.LiveDatabase{live})
	changes, err := f.api.SchemaChanges(t.Context(), p.Ref)
	f.must(err)
	same(t, len(changes), 3)
	isFault(t, f.api.Create(t.Context(), p.WantedDatabase), fault.Conflict, fault.Unknown, "exists")

	p.drop()
	_, err = f.api.Get(t.Context(), p.Ref)
	isFault(t, err, fault.NotFound, fault.Unknown, p.Name)
	same(t, append(f.Databases(t), f.Roles(t)...), nil)
}
