package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// example returns a commit with the files of one of the examples.
func (h *harness) example(name string) sandbox.Change {
	files, folder := fakegithub.Files{}, os.DirFS("../../examples/"+name)
	h.must(fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, path)
		files[path] = string(content)
		return err
	}))
	return sandbox.Change{Files: files}
}

// The hooks run the example's own script, with psql against a real server. The sandbox
// simulates the builds and services.
func TestMonorepoExampleFromOpenToClose(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		db := h.startPostgres()
		h.allowBuilds()
		h.Repo.MakePrivate()
		h.policy(`rules: [{repositories: [acme/*], secrets: [preview-db-password], networks: ` +
			`["acme-previews:us-central1:previews"]}]`)
		h.Google.AddSecret("preview-db-password", db.password, sandbox.RuntimeAccount)
		scratch := t.TempDir()
		h.Google.OnExecution(func(ctx context.Context, e fakegoogle.Execution) fakegoogle.ExecutionResult {
			return e.Run(ctx, scratch+"/"+e.Name, db.env()...)
		})
		database := fmt.Sprintf("app_r%d_pr%d", h.Repo.ID(), number)
		checkColumns := func(want ...string) {
			t.Helper()
			const columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'notes' ORDER BY " +
				"ordinal_position"
			checkEqual(t, "the columns", db.query(database, columns), want)
		}
		h.serve()

		change := h.example("monorepo")
		pull := h.open(number, change)
		checkContains(t, h.await(pull, "ready").Body, runURL(webID), runURL(apiID))
		checkEqual(t, "the databases", db.databases(), []string{database})
		checkEqual(t, "api's database", env(h.container(apiID))["PGDATABASE"], database)
		checkColumns("id", "body")

		serving := h.Google.Serving(apiID)
		h.push(pull, withFiles(change, fakegithub.Files{
			"api/Dockerfile": change.Files["api/Dockerfile"] + "RUN echo no such package\nRUN false\n",
		}))
		h.await(pull, "failed")
		h.awaitText(pull, "no such package")
		checkEqual(t, "api after a broken build", h.Google.Serving(apiID), serving)

		change = withFiles(change, fakegithub.Files{"api/Dockerfile": change.Files["api/Dockerfile"] + "RUN echo fixed\n"})
		h.push(pull, change)
		h.await(pull, "ready")

		serving = h.Google.Serving(apiID)
		const migration, addDone = "api/migrations/002_done.sql", "ALTER TABLE notes ADD done boolean;\n"
		h.push(pull, withFiles(change, fakegithub.Files{migration: addDone + "UPDATE nodes SET done = false;\n"}))
		h.await(pull, "failed")
		h.awaitText(pull, `relation "nodes" does not exist`)
		checkEqual(t, "api after a failed migration", h.Google.Serving(apiID), serving)
		checkColumns("id", "body")

		h.push(pull, withFiles(change, fakegithub.Files{migration: addDone + "UPDATE notes SET done = false;\n"}))
		h.await(pull, "ready")
		checkColumns("id", "body", "done")
		checkEqual(t, "the notes", db.query(database, "SELECT done FROM notes"), []string{"f"})
		builds := h.Google.Builds()
		checkEqual(t, "the number of builds, of which one is web's", len(builds), 6)
		checkEqual(t, "api's image", h.container(apiID).GetImage(), builds[len(builds)-1].Image)

		pull.Close()
		h.await(pull, "removed")
		h.awaitNoWorkLeft()
		checkEqual(t, "the databases", db.databases(), []string{})
		h.checkRan("setup", "migrate", "migrate", "migrate", "migrate", "teardown")
	})
}
