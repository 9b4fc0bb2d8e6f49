package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/test/containers"
	"github.com/previewbot/previewbot/test/postgres"
)

const tryDatabaseConfig = `
services:
  web:
    build: .
    secrets: {DATABASE_URL: {database: main}, KEY: {generate: true}}
databases:
  main: {from: shop}
hooks:
  migrate: {command: [sh, -c, 'psql "$DATABASE_URL" -c "CREATE TABLE IF NOT EXISTS items (name text)"']}
  seed: {command: [sh, -c, 'psql "$DATABASE_URL" -c "INSERT INTO items VALUES (''seeded'')"']}
`

// tryDatabasePage adds a row for each visit.
const tryDatabasePage = `#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
echo "key: $KEY"
psql "$DATABASE_URL" -qAt -c "SELECT 'rows: ' || string_agg(name, ' ') || '.' FROM items" \
  -c "INSERT INTO items VALUES ('visited')" 2>&1
`

// newDatabaseTryRun also returns a server, which gives the image its programs.
func newDatabaseTryRun(t *testing.T) (*tryRun, *postgres.Server) {
	tr := newTryRun(t, map[string]string{
		tryConfig: tryDatabaseConfig, "page": tryDatabasePage,
		"dump.sql": "CREATE TABLE public.items (name text);\nINSERT INTO public.items VALUES ('dumped');\n",
		"Dockerfile": "FROM " + containers.Postgres + "\nCOPY --chmod=755 page /www/cgi-bin/\n" +
			"CMD httpd -f -p $PORT -h /www\n",
	})
	server := postgres.New(t)
	tr.store.AddPostgres(server.Bin)
	return tr, server
}

func (tr *tryRun) dumpFlag() string { return "--template=shop=" + filepath.Join(tr.dir, "dump.sql") }

func TestTryRunsADatabaseInAContainer(t *testing.T) {
	tr, _ := newDatabaseTryRun(t)
	tr.start("--postgres-image="+containers.Postgres, tr.dumpFlag())
	result := tr.next()
	checkContains(t, result, "Starting PostgreSQL", "Preview ready")
	page := tr.visit(result, "/cgi-bin/page")
	checkContains(t, page, "rows: dumped seeded.")
	key := regexp.MustCompile(`key: [0-9a-f]{64}\n`).FindString(page)
	if key == "" {
		t.Errorf("the page has no generated key:\n%s", page)
	}

	tr.write("README.md", "Edited")
	checkContains(t, tr.visit(tr.enter(), "/cgi-bin/page"), "rows: dumped seeded visited.", key)

	_, err := io.WriteString(tr.stdin, "reset\n")
	tr.must(err)
	checkContains(t, tr.visit(tr.next(), "/cgi-bin/page"), "rows: dumped seeded.", key)
	tr.stop(os.Interrupt, 0)
}

func TestTryUsesANamedServerAndLeavesItsOwnThere(t *testing.T) {
	tr, server := newDatabaseTryRun(t)
	// localhost makes the containers connect through the relay, as they do with Docker.
	flag := "--postgres=" + strings.Replace(server.AdminURL("postgres"), "127.0.0.1", "localhost", 1)
	tr.start(flag)
	result := tr.next()
	checkContains(t, result, "no dump for the template shop", "starts empty", "--template shop=")
	checkContains(t, tr.visit(result, "/cgi-bin/page"), "rows: seeded.")
	checkEqual(t, "the number of databases", len(server.Databases(t)), 1)
	if out := tr.stop(os.Interrupt, 0); strings.Contains(out, server.Password) {
		t.Errorf("the administrator's password is in the output:\n%s", out)
	}
	checkEqual(t, "what is left", fmt.Sprint(server.Databases(t), server.Roles(t)), "[] []")
	// Only the bot's home database stays.
	checkEqual(t, "the bot's databases",
		len(server.Query(t, "postgres", "SELECT 1 FROM pg_database WHERE datname LIKE 'previewbot%'")), 1)
}

func TestTrySaysWhatItsDatabaseLacks(t *testing.T) {
	tr, server := newDatabaseTryRun(t)
	named := "--postgres=" + server.AdminURL("postgres")
	tr.write("broken.sql", "CREATE TABEL items ();\n")
	refuses := func(want string, args ...string) {
		t.Helper()
		tr.start(append(args, "--once")...)
		out := tr.wait(1)
		checkContains(t, out, want)
		if strings.Contains(out, "hunter2") || strings.Contains(out, server.Password) {
			t.Errorf("a password is in the output:\n%s", out)
		}
	}
	refuses("Name another image with --postgres-image")
	refuses("exited before PostgreSQL was ready", "--postgres-image="+containers.Busybox)
	refuses("--postgres must be postgresql://", "--postgres=postgresql://admin:hunter2%@127.0.0.1:1")
	refuses("does not let the bot sign in", "--postgres="+server.URL(postgres.Admin, "hunter2", "postgres"))
	refuses("must be NAME=PATH", "--template=dump.sql")
	refuses("absent.sql", "--template=shop="+filepath.Join(tr.dir, "absent.sql"))
	refuses("TABEL", named, "--template=shop="+filepath.Join(tr.dir, "broken.sql"))
	server.Query(t, "postgres", "ALTER ROLE previews NOCREATEDB")
	refuses("lacks CREATEDB", named)
}
