package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/test/postgres"
)

// This file holds the harness for tests of previews' databases.

const (
	// sampleData is the content of the template "shop".
	sampleData = "CREATE TABLE orders (id serial PRIMARY KEY, item text, legacy int); " +
		"INSERT INTO orders (item) VALUES ('cloned')"
	addTotal   = "ALTER TABLE orders ADD IF NOT EXISTS total numeric"
	insertSeed = "INSERT INTO orders (item) VALUES ('seeded')"
)

// databaseHarness is a world with a real PostgreSQL server. The bot reaches the server through a proxy, as an
// administrator who is no superuser. Previews reach the server directly.
type databaseHarness struct {
	*harness
	server *postgres.Server
	proxy  *sqlProxy
}

// withPostgres starts the server and names it in the policy. Each setting is one more entry of `database`. A hook
// runs its first argument as SQL, with the DATABASE_URL that the hook was given.
func (h *harness) withPostgres(settings ...string) *databaseHarness {
	server := postgres.New(h.t)
	d := &databaseHarness{harness: h, server: server, proxy: h.proxySQL(server.Address)}
	h.checkSecretsAtEnd(server.Password)
	h.Google.AddSecret(postgres.PasswordSecret, server.Password)
	settings = append(settings, "address: '"+d.proxy.address+"'", "preview_address: '"+server.Address+"'",
		"user: "+postgres.Admin, "password_secret: "+postgres.PasswordSecret, "sslmode: disable")
	h.policy("rules:\n  - repositories: [acme/shop]\n    database_templates: [shop]\n" +
		"    database: {" + strings.Join(settings, ", ") + "}\n")
	h.Google.OnExecution(func(ctx context.Context, e fakegoogle.Execution) fakegoogle.ExecutionResult {
		url := variable(e.Env, "DATABASE_URL")
		if url == "" {
			return fakegoogle.ExecutionResult{ExitCode: 1, Logs: []string{"DATABASE_URL is not set"}}
		}
		if _, err := postgres.Run(ctx, url, e.Command[0]); err != nil {
			// Real tools print their connection string too.
			return fakegoogle.ExecutionResult{ExitCode: 1, Logs: []string{"using " + url, err.Error()}}
		}
		return fakegoogle.ExecutionResult{}
	})
	return d
}

// withTemplate makes the template "shop" as an operator does.
func (d *databaseHarness) withTemplate() *databaseHarness {
	d.t.Helper()
	d.server.Query(d.t, "postgres", "CREATE DATABASE sample OWNER "+postgres.Admin)
	_, err := postgres.Run(d.t.Context(), d.server.AdminURL("sample"), sampleData)
	d.must(err)
	program := d.program
	program.Env = append(slices.Clone(program.Env), "PATH="+d.server.Path())
	_, err = d.Run(d.t.Context(), program, "database", "template", "shop", "--from", "sample")
	d.must(err)
	return d
}

// withDatabase returns a commit with a clone of the template, a migration and a seed.
func withDatabase(migration string) sandbox.Change {
	return withTopLevel(backendWithSHA("secrets: {DATABASE_URL: {database: main}}"), fmt.Sprintf(
		"logs: true\ndatabases: {main: {from: shop}}\n"+
			"hooks: {migrate: {command: [%q, migrate]}, seed: {command: [%q, seed]}}",
		migration, insertSeed))
}

func (d *databaseHarness) databaseOf(pull *fakegithub.Pull) string {
	return "preview_r" + strconv.FormatInt(d.Repo.ID(), 10) + "_pr" + strconv.Itoa(pull.Number()) + "_main"
}

// asApp runs SQL as a pull request's serving application would.
func (d *databaseHarness) asApp(pull *fakegithub.Pull, sql string) []string {
	d.t.Helper()
	values, err := postgres.Run(d.t.Context(), d.appURL(pull), sql)
	d.must(err)
	return values
}

// appURL never returns "", with which a client would try its default server.
func (d *databaseHarness) appURL(pull *fakegithub.Pull) string {
	d.t.Helper()
	url := d.given(pull, "DATABASE_URL")
	if !strings.Contains(url, "@"+d.server.Address+"/") {
		d.t.Fatalf("DATABASE_URL is %q, want one for the server at %s", url, d.server.Address)
	}
	return url
}

func (d *databaseHarness) addOrder(pull *fakegithub.Pull, item string) {
	d.t.Helper()
	d.asApp(pull, "INSERT INTO orders (item) VALUES ('"+item+"')")
}

func (d *databaseHarness) checkOrders(pull *fakegithub.Pull, items ...string) {
	d.t.Helper()
	checkEqual(d.t, "the orders", d.asApp(pull, "SELECT item FROM orders ORDER BY id"), items)
}

// hasOrders is for waits. It reports false while the application cannot connect.
func (d *databaseHarness) hasOrders(pull *fakegithub.Pull, items ...string) bool {
	got, err := postgres.Run(d.t.Context(), d.appURL(pull), "SELECT item FROM orders ORDER BY id")
	return err == nil && slices.Equal(got, items)
}

// session connects, and stays connected until the test ends.
func (d *databaseHarness) session(url string) *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), url)
	d.must(err)
	d.t.Cleanup(func() { conn.Close(context.WithoutCancel(d.t.Context())) })
	return conn
}

// awaitNoDataLeft waits until no preview has anything on the server, in Google or in the ledger.
func (d *databaseHarness) awaitNoDataLeft() {
	d.t.Helper()
	d.awaitNoSecretsLeft()
	d.until("no database is left", func() bool { return len(d.server.Databases(d.t)) == 0 })
	d.until("no role is left", func() bool { return len(d.server.Roles(d.t)) == 0 })
	d.awaitNoWorkLeft()
}
