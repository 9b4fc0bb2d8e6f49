package e2e

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
	"github.com/previewbot/previewbot/test/postgres"
)

func TestDatabaseFromOpenToClose(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		d := h.withPostgres().withTemplate()
		h.serve()
		pull := h.open(number, withDatabase(addTotal))
		h.awaitServing(pull)
		checkEqual(t, "the databases", d.server.Databases(t), []string{d.databaseOf(pull)})
		d.checkOrders(pull, "cloned", "seeded")
		checkContains(t, h.awaitText(pull, "added column orders.total: numeric"),
			"cloned from the template `shop`", pull.Head()[:7], " took ", "<details>")
		h.checkCalls(fakegoogle.SetSecretPolicy, 0)
		h.checkSteady(pull)

		d.addOrder(pull, "reviewed")
		h.push(pull, withDatabase(addTotal+", DROP IF EXISTS legacy"))
		h.awaitServing(pull)
		d.checkOrders(pull, "cloned", "seeded", "reviewed")
		checkContains(t, h.awaitText(pull, "- dropped column orders.legacy"), "1 drop", "+ added column orders.total")

		serving := pull.Head()
		h.push(pull, withDatabase("UPDATE ordres SET total = 0"))
		h.await(pull, "failed")
		h.awaitText(pull, `relation "ordres" does not exist`)
		checkEqual(t, "the commit that serves after a failed migration", h.given(pull, "COMMIT"), serving)

		h.push(pull, sandbox.Change{Config: "services: ["})
		h.await(pull, "failed")
		h.settle(pull)
		d.checkOrders(pull, "cloned", "seeded", "reviewed")

		h.push(pull, withDatabase(addTotal))
		h.awaitServing(pull)
		d.checkOrders(pull, "cloned", "seeded", "reviewed")
		h.checkRan("migrate", "seed", "migrate", "migrate", "migrate")

		d.session(d.appURL(pull))
		h.acceptedCommand(pull, "/preview reset")
		h.until("the data is new", func() bool { return d.hasOrders(pull, "cloned", "seeded") })
		h.awaitServing(pull)
		h.checkSteady(pull)
		d.asApp(pull, "SELECT legacy, total FROM orders")
		checkLacks(t, sandbox.ReportOn(pull).Body, "dropped column")

		open := d.session(d.appURL(pull))
		_, err := open.Exec(t.Context(), "BEGIN; LOCK orders")
		h.must(err)
		pull.Close()
		h.await(pull, "removed")
		d.awaitNoDataLeft()
		if open.Ping(t.Context()) == nil {
			t.Error("the preview's session outlived the preview")
		}
		h.checkRan("migrate", "seed", "migrate", "migrate", "migrate", "migrate", "seed")
	})
}

// The bot is killed before and after each write to Google, GitHub and PostgreSQL.
func TestDatabaseThoughKilledAtEveryWrite(t *testing.T) {
	t.Parallel()
	calls := []wire.Op{fakegoogle.CreateSecret, fakegoogle.AddSecretVersion, fakegoogle.DeleteSecret, fakegoogle.UpdateJob}
	statements := []wire.Op{"CREATE ROLE", "CREATE DATABASE", "GRANT", "DROP DATABASE", "DROP OWNED"}
	for name, kill := range map[string]struct {
		watch  func(*crasher, *sqlProxy)
		writes []wire.Op
	}{
		"before a call":      {func(c *crasher, _ *sqlProxy) { c.watchCalls(false) }, calls},
		"after a call":       {func(c *crasher, _ *sqlProxy) { c.watchCalls(true) }, calls},
		"before a statement": {func(c *crasher, p *sqlProxy) { p.crashes.Store(&sqlCrashes{c, false}) }, statements},
		"after a statement":  {func(c *crasher, p *sqlProxy) { p.crashes.Store(&sqlCrashes{c, true}) }, statements},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := onSQLite(t)
			d, c := h.withPostgres().withTemplate(), idleCrasher(h)
			kill.watch(c, d.proxy)
			c.bot = h.serve(shortLease, sweepOften)
			crashThroughDatabaseStory(d, c, func() {})
			c.checkKilledAt(kill.writes...)
		})
	}
}

// The ledger has the most writes, so two runs take half of the story each.
func TestDatabaseThoughKilledAtEveryChangeOfItsRecord(t *testing.T) {
	t.Parallel()
	for half, late := range map[string]bool{"first half": false, "second half": true} {
		t.Run(half, func(t *testing.T) {
			t.Parallel()
			h := onFirestore(t)
			d, c := h.withPostgres().withTemplate(), idleCrasher(h)
			c.watchLedger()
			c.pause(late)
			c.bot = h.serve(shortLease, sweepOften)
			crashThroughDatabaseStory(d, c, func() { c.pause(!late) })
			c.checkKilledAt(putRecord)
		})
	}
}

func crashThroughDatabaseStory(d *databaseHarness, c *crasher, halfway func()) {
	pull := d.open(number, withDatabase(addTotal))
	c.crashUntilState(pull, "ready")
	d.checkOrders(pull, "cloned", "seeded")

	d.addOrder(pull, "reviewed")
	d.push(pull, withDatabase(addTotal+", DROP IF EXISTS legacy"))
	c.crashUntilState(pull, "ready")
	d.awaitServing(pull)
	halfway()
	d.push(pull, sandbox.Change{Config: "services: ["})
	c.crashUntilState(pull, "failed")
	d.checkOrders(pull, "cloned", "seeded", "reviewed")

	d.push(pull, withDatabase(addTotal))
	c.crashUntilState(pull, "ready")
	pull.Comment(fakegithub.Maintainer, "/preview reset")
	c.crashUntil("new data", func() bool {
		return sandbox.ReportOn(pull).State == "ready" && d.hasOrders(pull, "cloned", "seeded")
	})
	d.asApp(pull, "SELECT legacy, total FROM orders")

	d.session(d.appURL(pull))
	pull.Close()
	c.crashUntilState(pull, "removed")
	d.awaitNoDataLeft()
	d.checkRan("migrate", "seed", "migrate", "migrate", "migrate", "seed")
}

func TestPreviewCannotReadItsNeighboursData(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	d := h.withPostgres().withTemplate()
	h.serve()
	first, second := h.open(1, withDatabase(addTotal)), h.open(2, withDatabase(addTotal))
	h.awaitServing(first)
	h.awaitServing(second)
	d.addOrder(first, "private")
	d.checkOrders(second, "cloned", "seeded")

	own, neighbour := d.databaseOf(second), d.databaseOf(first)
	others := d.server.Query(t, "postgres", `SELECT datname FROM pg_database WHERE datname LIKE 'previewbot%'`)
	for _, database := range append(others, neighbour) {
		_, err := postgres.Run(t.Context(), strings.Replace(d.appURL(second), "/"+own+"?", "/"+database+"?", 1), "SELECT")
		if err == nil || !strings.Contains(err.Error(), "42501") && !strings.Contains(err.Error(), "55000") {
			t.Errorf("opening %s: %v, want a refusal", database, err)
		}
	}
	for _, sql := range []string{
		"SET ROLE " + neighbour, "SET ROLE " + postgres.Admin, "CREATE DATABASE copied TEMPLATE " + neighbour,
	} {
		if _, err := postgres.Run(t.Context(), d.appURL(second), sql); err == nil || !strings.Contains(err.Error(), "42501") {
			t.Errorf("%s: %v, want permission denied", sql, err)
		}
	}
	for _, e := range h.Google.Executions() {
		checkLacks(t, strings.Join(e.Env, " "), d.server.Password)
	}
	checkLacks(t, strings.Join(h.Google.ServingEnv(serviceOf(second)), " "), d.server.Password)
}

func TestLostLedgerKeepsOpenDataAndDropsClosedData(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		d := h.withPostgres().withTemplate()
		bot := h.serve()
		open, closed := h.open(1, withDatabase(addTotal)), h.open(2, withDatabase(addTotal))
		h.awaitServing(open)
		h.awaitServing(closed)
		d.addOrder(open, "reviewed")
		h.stop(bot, open, closed)
		h.must(h.Google.Delete(serviceOf(closed)))
		closed.Close()

		h.loseLedger()
		h.serve(sweepOften)
		h.until("one preview's data is left", func() bool {
			return len(d.server.Databases(t)) == 1 && len(h.Google.CreatedSecrets()) == 2
		})
		h.push(open, withDatabase(addTotal))
		h.awaitServing(open)
		d.checkOrders(open, "cloned", "seeded", "reviewed")
		open.Close()
		d.awaitNoDataLeft()
	})
}

func TestForeignDatabaseIsNeverDropped(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	d := h.withPostgres().withTemplate()
	pull := h.open(number, withDatabase(addTotal))
	name := d.databaseOf(pull)
	d.server.Query(t, "postgres", "CREATE DATABASE "+name+" OWNER "+postgres.Admin)
	d.server.Query(t, name, "CREATE TABLE precious AS SELECT 'kept' AS it")
	h.serve(sweepOften)
	h.awaitText(pull, "that is not this preview's")
	pull.Comment(fakegithub.Maintainer, "/preview reset")
	h.settle(pull)
	pull.Close()
	h.awaitNoSecretsLeft()
	h.awaitNothingLeft()
	h.awaitSweeps(2)
	checkEqual(t, "the stranger's data", d.server.Query(t, name, "TABLE precious"), []string{"kept"})
	h.checkRan()
}

func TestForkGetsAnEmptyDatabaseAtMost(t *testing.T) {
	t.Parallel()
	change := withDatabase("CREATE TABLE IF NOT EXISTS orders (id serial, item text)")
	approvedFork := func(t *testing.T, settings ...string) (*databaseHarness, *fakegithub.Pull) {
		d := onSQLite(t).withPostgres(settings...).withTemplate()
		d.setDefaultConfig(change.Config)
		d.serve(forksRun)
		pull := d.openFork(change)
		d.await(pull, "waiting")
		d.acceptedCommand(pull, "/preview approve "+pull.Head())
		d.awaitServing(pull)
		return d, pull
	}
	t.Run("by default", func(t *testing.T) {
		t.Parallel()
		d, pull := approvedFork(t)
		checkEqual(t, "DATABASE_URL", d.given(pull, "DATABASE_URL"), "")
		checkEqual(t, "the databases", d.server.Databases(t), nil)
		d.checkRan()
	})
	t.Run("if the policy allows it", func(t *testing.T) {
		t.Parallel()
		d, pull := approvedFork(t, "forks: true")
		d.checkOrders(pull, "seeded")
		for _, e := range d.Google.Executions() {
			checkEqual(t, "a hook's account", e.Account, sandbox.ForkAccount)
		}
		pull.Close()
		d.awaitNoDataLeft()
	})
}

func TestTroubleWithADatabaseIsExplainedAndHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]struct {
		begin func(*databaseHarness) (end func())
		text  string
	}{
		"the server is down": {func(d *databaseHarness) func() {
			d.withTemplate().server.Stop()
			return func() { d.must(d.server.Resume(d.t.Context())) }
		}, "The database server does not answer"},
		"the template is busy": {func(d *databaseHarness) func() {
			d.withTemplate()
			template := d.server.Query(d.t, "postgres",
				`SELECT datname FROM pg_database WHERE shobj_description(oid, 'pg_database') LIKE '%"shop"%'`)[0]
			d.server.Query(d.t, "postgres", `ALTER DATABASE "`+template+`" ALLOW_CONNECTIONS true`)
			session := d.session(d.server.SuperuserURL(template))
			return func() { d.must(session.Close(d.t.Context())) }
		}, "Someone is connected to the template"},
		"the template is missing": {func(d *databaseHarness) func() {
			return func() { d.withTemplate() }
		}, "bot database template shop"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := onSQLite(t)
			d, other := h.withPostgres(), h.Installation.AddRepo("blog")
			end := trouble.begin(d)
			h.serve()
			pull := h.open(1, withDatabase(addTotal))
			h.awaitText(pull, trouble.text)

			head, err := h.Commit(other, backendWithSHA())
			h.must(err)
			h.awaitServing(other.Open(fakegithub.Proposal{Number: 2, Head: head}))
			h.awaitServices("backend-gh-2")

			end()
			checkLacks(t, h.awaitServing(pull).Body, trouble.text)
			d.checkOrders(pull, "cloned", "seeded")
		})
	}
}
