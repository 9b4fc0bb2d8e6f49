package e2e

import (
	"context"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/test/postgres"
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

// The hooks run the example's own commands, with psql against a real server. The sandbox
// simulates the builds and services.
func TestMonorepoExampleFromOpenToClose(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		d := h.withPostgres()
		h.allowBuilds()
		h.Repo.MakePrivate()
		scratch := t.TempDir()
		h.Google.OnExecution(func(ctx context.Context, e fakegoogle.Execution) fakegoogle.ExecutionResult {
			if variable(e.Env, "DATABASE_URL") == "" { // Without it, psql would try its default server.
				return fakegoogle.ExecutionResult{ExitCode: 1, Logs: []string{"DATABASE_URL is not set"}}
			}
			return e.Run(ctx, path.Join(scratch, e.Name), "PATH="+d.server.Path())
		})
		asAPI := func(sql string) []string {
			t.Helper()
			url := variable(h.Google.ServingEnv(apiID), "DATABASE_URL")
			if !strings.Contains(url, d.server.Address) {
				t.Fatalf("api's DATABASE_URL is %q", url)
			}
			values, err := postgres.Run(t.Context(), url, sql)
			h.must(err)
			return values
		}
		checkColumns := func(want ...string) {
			t.Helper()
			const columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'notes' ORDER BY " +
				"ordinal_position"
			checkEqual(t, "the columns", asAPI(columns), want)
		}
		h.serve()

		change := h.example("monorepo")
		pull := h.open(number, change)
		checkContains(t, h.await(pull, "ready").Body, runURL(webID), runURL(apiID))
		checkEqual(t, "the databases", d.server.Databases(t), []string{d.databaseOf(pull)})
		checkEqual(t, "web's DATABASE_URL", variable(h.Google.ServingEnv(webID), "DATABASE_URL"), "")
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
		const migration = "api/schema.sql"
		addDone := change.Files[migration] + "ALTER TABLE notes ADD IF NOT EXISTS done boolean;\n"
		h.push(pull, withFiles(change, fakegithub.Files{migration: addDone + "UPDATE nodes SET done = false;\n"}))
		h.await(pull, "failed")
		h.awaitText(pull, `relation "nodes" does not exist`)
		checkEqual(t, "api after a failed migration", h.Google.Serving(apiID), serving)
		checkColumns("id", "body")

		h.push(pull, withFiles(change, fakegithub.Files{migration: addDone + "UPDATE notes SET done = false;\n"}))
		h.await(pull, "ready")
		checkColumns("id", "body", "done")
		checkEqual(t, "the notes", asAPI("SELECT done FROM notes"), []string{"f"})
		builds := h.Google.Builds()
		checkEqual(t, "the number of builds, of which one is web's", len(builds), 6)
		checkEqual(t, "api's image", h.container(apiID).GetImage(), builds[len(builds)-1].Image)

		pull.Close()
		h.await(pull, "removed")
		d.awaitNoDataLeft()
		var ran []string
		for _, e := range h.Google.Executions() {
			words := strings.Fields(lastArgument(e))
			ran = append(ran, words[len(words)-1])
		}
		checkEqual(t, "the files that ran", ran, []string{"schema.sql", "seed.sql", "schema.sql", "schema.sql", "schema.sql"})
	})
}
