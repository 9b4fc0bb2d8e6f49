package postgres_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
	pgtest "github.com/previewbot/previewbot/test/postgres"
)

const shop = `
CREATE EXTENSION citext;
CREATE SCHEMA billing;
CREATE TYPE billing.state AS ENUM ('open');
CREATE DOMAIN price AS numeric CHECK (VALUE >= 0);
CREATE FUNCTION billing.double(n int) RETURNS int LANGUAGE sql AS 'SELECT 2 * n';
CREATE SEQUENCE billing.numbers;
CREATE TABLE orders (id serial PRIMARY KEY, email citext, legacy int, size int DEFAULT 1);
CREATE INDEX by_email ON orders (email);
CREATE TABLE billing.invoices (id int PRIMARY KEY, state billing.state) PARTITION BY RANGE (id);
CREATE VIEW emails AS SELECT email FROM orders;
CREATE MATERIALIZED VIEW report AS SELECT email FROM orders;
INSERT INTO orders (email) VALUES ('Ada@example.com');
`

func TestThePreviewOwnsWhatWasCloned(t *testing.T) {
	f := start(t)
	f.template("shop", shop)
	owners := "SELECT datname, datdba FROM pg_database WHERE datname !~ '^preview_' ORDER BY 1"
	before := f.Query(t, "postgres", owners)
	p := f.preview(1, "shop")
	same(t, f.Query(t, "postgres", owners), before)
	same(t, p.run("SELECT id FROM orders WHERE email = 'ada@EXAMPLE.com'"), []string{"1"})
	p.run(`ALTER TYPE billing.state ADD VALUE 'paid'; ALTER DOMAIN price SET NOT NULL;
		ALTER SEQUENCE billing.numbers RESTART; ALTER SEQUENCE orders_id_seq RESTART 7;
		CREATE OR REPLACE FUNCTION billing.double(n int) RETURNS int LANGUAGE sql AS 'SELECT n + n';
		REFRESH MATERIALIZED VIEW report; DROP VIEW emails; ALTER TABLE orders ADD total price DEFAULT 0;
		CREATE EXTENSION pg_trgm; DROP EXTENSION citext CASCADE; DROP SCHEMA billing CASCADE; DROP SCHEMA public CASCADE`)
	same(t, f.preview(2, "shop").run("SELECT email FROM emails"), []string{"Ada@example.com"})
}

func TestAPreviewReachesOnlyItsOwnData(t *testing.T) {
	f := start(t)
	template := f.template("shop", shop)
	p, neighbour := f.preview(1, "shop"), f.preview(2, "")
	// Only the database's owner can let others in. For anyone else, this is a warning.
	p.run("GRANT CONNECT ON DATABASE " + p.Name + " TO PUBLIC; GRANT SELECT ON orders TO PUBLIC")
	_, err := neighbour.try(p.Name, "SELECT * FROM orders")
	fails(t, err, "permission denied for database")
	_, err = p.try(template.Database, "SELECT")
	fails(t, err, "not currently accepting connections")
	_, err = p.try(p.run("SELECT datname FROM pg_database WHERE datname ~ '^previewbot_home'")[0], "SELECT")
	fails(t, err, "permission denied for database")

	owner := p.run("SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()")[0]
	before := f.get(p.Ref)
	for _, sql := range []string{
		"COMMENT ON ROLE " + owner + " IS ''", "COMMENT ON ROLE " + p.Name + " IS ''", "SET ROLE " + owner,
		"SET ROLE " + neighbour.Name, "SET ROLE " + pgtest.Admin, "DROP DATABASE " + p.Name,
		"ALTER DATABASE " + p.Name + " SET search_path = public", "ALTER ROLE " + p.Name + " CONNECTION LIMIT -1",
		"CREATE DATABASE copy TEMPLATE " + template.Database, "CREATE ROLE friend",
	} {
		if _, err := p.try("postgres", sql); err == nil || !strings.Contains(err.Error(), "42501") {
			t.Errorf("%s: got %v, want a refusal", sql, err)
		}
	}
	same(t, f.get(p.Ref), before)
}

func TestThePreviewsFunctionsNeverRunAsTheAdministrator(t *testing.T) {
	f := start(t)
	p := f.preview(1, "")
	const body = "LANGUAGE plpgsql AS 'BEGIN RAISE ''ran as %%'', current_user; END';"
	for _, schema := range []string{"public", pgtest.Admin} {
		p.run(fmt.Sprintf(`CREATE SCHEMA IF NOT EXISTS %[1]s;
			CREATE FUNCTION %[1]s.format_type(oid, int) RETURNS text `+body+`
			CREATE FUNCTION %[1]s.unnest(int2[]) RETURNS SETOF int2 `+body+`
			CREATE FUNCTION %[1]s.starts_with(name, text) RETURNS bool `+body+`
			CREATE TABLE %[1]s.notes (id int PRIMARY KEY)`, schema))
	}
	_, err := pgtest.Run(t.Context(), f.AdminURL(p.Name), "SELECT unnest(indkey::int2[]) FROM pg_index")
	fails(t, err, "ran as "+pgtest.Admin) // This is what an ordinary session does.
	changes, err := f.api.SchemaChanges(t.Context(), p.Ref)
	f.must(err)
	same(t, len(changes), 6)

	other := f.preview(2, "")
	p.run("GRANT SELECT ON public.notes TO " + other.Name +
		"; CREATE FUNCTION public.audit() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'")
	f.Query(t, p.Name, "CREATE EVENT TRIGGER audit ON ddl_command_start EXECUTE FUNCTION public.audit()")
	fails(t, f.api.Drop(t.Context(), f.get(other.Ref)), "the event trigger audit")
	p.drop()
	other.drop()
	f.checkNothingLeft()
}

func TestDropCopesWithWhateverThePreviewDid(t *testing.T) {
	f := start(t, "max_prepared_transactions=2")
	p, neighbour := f.preview(1, ""), f.preview(2, "")
	owner := p.run("SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database()")[0]
	neighbour.run("CREATE TABLE notes AS SELECT 'kept' AS body; GRANT SELECT ON notes TO " + p.Name + ", " + owner)
	for _, database := range []string{"postgres", "template1"} {
		_, err := p.try(database, "SELECT lo_create(0); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
		f.must(err)
	}
	p.run("BEGIN; CREATE TABLE pending (); PREPARE TRANSACTION 'it''s pending'")
	p.run("ALTER ROLE CURRENT_USER SET default_transaction_read_only = on")
	f.hold(f.URL(p.Name, p.password, "postgres"), "BEGIN READ WRITE; ALTER ROLE CURRENT_USER PASSWORD 'mine'")
	f.hold(f.URL(p.Name, p.password, p.Name), "BEGIN READ WRITE; CREATE TABLE open ()")
	ctx, stop := context.WithCancel(t.Context())
	var pool sync.WaitGroup
	pool.Go(func() {
		for ctx.Err() == nil {
			_, _ = pgtest.Run(ctx, f.URL(p.Name, p.password, p.Name), "SELECT pg_sleep(60)") // Drop ends each session.
		}
	})
	defer pool.Wait()
	defer stop()
	f.until("SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(60)'")
	p.drop()
	same(t, neighbour.run("SELECT body FROM notes"), []string{"kept"})
	neighbour.drop()
	f.checkNothingLeft()
}

func TestSchemaChanges(t *testing.T) {
	f := start(t)
	f.template("shop", shop)
	p := f.preview(1, "shop")
	changes := func() []spec.SchemaChange {
		t.Helper()
		changes, err := f.api.SchemaChanges(t.Context(), p.Ref)
		f.must(err)
		return changes
	}
	p.run(`ALTER TABLE orders ALTER size SET DEFAULT   1; DROP INDEX by_email; CREATE INDEX by_email ON orders (email);
		INSERT INTO orders DEFAULT VALUES`)
	same(t, changes(), nil)
	dump := exec.Command("pg_dump", "--dbname="+f.URL(p.Name, "", p.Name))
	dump.Env = []string{"PGPASSWORD=" + p.password}
	if out, err := dump.CombinedOutput(); err != nil || strings.Contains(string(out), "previewbot") {
		t.Errorf("the preview's pg_dump failed, or shows something of the bot's: %v\n%s", err, out)
	}

	p.run(`DROP TABLE billing.invoices; CREATE TABLE "it's" (name varchar(20) NOT NULL);
		ALTER TABLE orders DROP legacy, ADD total numeric, ALTER size SET DEFAULT 2, ALTER id TYPE bigint;
		DROP INDEX by_email; CREATE UNIQUE INDEX by_total ON orders (total, lower(email)) WHERE total > 0`)
	// A new password keeps the baseline, and a locked table does not hold up the comparison.
	live := f.get(p.Ref)
	p.Stamp.Login = "second"
	f.must(f.api.Prepare(t.Context(), p.WantedDatabase, live, p.password))
	f.hold(f.URL(p.Name, p.password, p.Name), "BEGIN; LOCK orders")
	var got []string
	for _, c := range changes() {
		got = append(got, fmt.Sprintf("%s %s %s: %s", c.Action, c.Object, c.Name, c.Detail))
	}
	same(t, got, []string{
		"dropped table billing.invoices: ",
		"added table it's: ",
		"added column it's.name: character varying(20) not null",
		"changed column orders.id: from integer not null to bigint not null",
		"dropped column orders.legacy: integer",
		"changed column orders.size: another default",
		"added column orders.total: numeric",
		"dropped index by_email: btree on orders (email)",
		"added index by_total: unique btree on orders (total, expression), partial",
	})
}

func TestASchemaBeyondTheLimitIsNotCompared(t *testing.T) {
	f := start(t)
	p := f.preview(1, "")
	p.run(`DO $$ BEGIN FOR i IN 1..34 LOOP EXECUTE format('CREATE TABLE t%s (%s)', i,
		(SELECT string_agg('c' || n || ' int', ',') FROM generate_series(1, 1500) n)); END LOOP; END $$`)
	changes, err := f.api.SchemaChanges(t.Context(), p.Ref)
	f.must(err)
	same(t, changes, []spec.SchemaChange{{
		Action: spec.Changed, Object: "table", Name: "*", Detail: "not compared: more than 50000 tables, columns and indexes",
	}})
}
