package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const allHooks = "logs: true\n" +
	"hooks: {setup: {command: [setup]}, migrate: {command: [migrate]}, teardown: {command: [teardown]}}"

func withHooks(settings ...string) sandbox.Change {
	return withTopLevel(backend(settings...), allHooks)
}

func lastArgument(e fakegoogle.Execution) string { return e.Command[len(e.Command)-1] }

// checkRan fails the test unless exactly these hooks have started, one at a time.
func (h *harness) checkRan(hooks ...string) {
	h.t.Helper()
	var ran []string
	for _, e := range h.Google.Executions() {
		if ran = append(ran, lastArgument(e)); e.Overlapped {
			h.t.Errorf("%s started while another hook was running", e.Name)
		}
	}
	checkEqual(h.t, "the hooks that ran", ran, hooks)
}

func (h *harness) awaitExecutions(n int) {
	h.t.Helper()
	h.until(fmt.Sprintf("%d hooks have started", n), func() bool { return len(h.Google.Executions()) >= n })
}

// failHook makes one hook fail from now on, with a line in its log.
func (h *harness) failHook(hook, line string) {
	h.Google.OnExecution(func(_ context.Context, e fakegoogle.Execution) fakegoogle.ExecutionResult {
		if lastArgument(e) == hook {
			return fakegoogle.ExecutionResult{ExitCode: 1, Logs: []string{line}}
		}
		return fakegoogle.ExecutionResult{Logs: []string{"all is well"}}
	})
}

// holdHook keeps one hook running until release.
func (h *harness) holdHook(hook string) (release func()) {
	gate := make(chan struct{})
	h.Google.OnExecution(func(ctx context.Context, e fakegoogle.Execution) fakegoogle.ExecutionResult {
		if lastArgument(e) == hook {
			select {
			case <-gate:
			case <-ctx.Done():
			}
		}
		return fakegoogle.ExecutionResult{}
	})
	return sync.OnceFunc(func() { close(gate) })
}

func TestHooksRunOnceEachThoughEveryReplyIsLost(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowSecrets()
		h.Google.AddSecretReader(dbSecret, "serviceAccount:"+sandbox.RuntimeAccount)
		for _, op := range []wire.Op{fakegoogle.CreateJob, fakegoogle.UpdateJob, fakegoogle.DeleteJob} {
			h.Tap.Inject(wire.Fault{Op: op, LoseReply: true})
		}
		change := withHooks(`env: {DB: "app_${pr}"}`, "secrets: {PASSWORD: "+dbSecret+"}",
			"secret_files: {/etc/db/password: "+dbSecret+"}")
		h.serve()
		pull := h.open(number, change)
		h.await(pull, "ready")
		h.checkSteady(pull)
		h.checkRan("setup", "migrate")
		migrate := h.Google.Executions()[1]
		checkEqual(t, "the image", migrate.Image, h.container(backendID).GetImage())
		checkEqual(t, "the account", migrate.Account, sandbox.RuntimeAccount)
		checkEqual(t, "the files", migrate.Files, map[string]string{"/etc/db/password": "hush"})
		checkContains(t, strings.Join(migrate.Env, " "), "DB=app_69 ", "PASSWORD=hush ")
		checkEqual(t, "the retries", h.Google.Jobs()[0].GetTemplate().GetTemplate().GetMaxRetries(), 0)

		h.push(pull, change)
		h.await(pull, "ready")
		pull.Close()
		h.awaitNoWorkLeft()
		h.checkRan("setup", "migrate", "migrate", "teardown")
	})
}

func TestBuildsAndHooksRunOnceThoughKilledAtEveryWrite(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.allowBuilds()
		c := newCrasher(h, true)
		pull := h.open(number, withTopLevel(fromSource(), strings.TrimPrefix(allHooks, "logs: true\n")))
		c.crashUntilState(pull, "ready")
		pull.Close()
		c.crashUntilState(pull, "removed")
		h.awaitNoWorkLeft()
		h.checkRan("setup", "migrate", "teardown")
		h.checkCalls(fakegoogle.CreateBuild, 1)
		c.checkKilledAt(fakegoogle.CreateBuild, fakegoogle.CreateJob, fakegoogle.UpdateJob,
			fakegoogle.DeleteJob, fakegoogle.DeletePackage)
	})
}

func TestNeitherAPushNorACloseOverlapsAHook(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		release := h.holdHook("migrate")
		h.serve()
		pull := h.open(number, withHooks())
		h.awaitExecutions(2)
		h.push(pull, withHooks())
		h.settle(pull)
		h.checkRan("setup", "migrate")
		h.checkCalls(fakegoogle.CreateService, 0)

		releaseSecond := h.holdHook("migrate")
		release()
		h.awaitExecutions(3)
		pull.Close()
		h.settle(pull)
		h.checkRan("setup", "migrate", "migrate")
		releaseSecond()
		h.awaitExecutions(4)
		h.awaitNoWorkLeft()
		h.checkRan("setup", "migrate", "migrate", "teardown")
	})
}

func TestFailedMigrationLeavesThePreviousCommitServing(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.failHook("", "")
		h.serve()
		pull := h.open(number, withHooks())
		h.await(pull, "ready")
		previous, serving := pull.Head(), h.Google.Serving(backendID)

		h.failHook("migrate", "column total does not exist")
		h.push(pull, withHooks())
		h.await(pull, "failed")
		body := h.awaitText(pull, "column total does not exist")
		checkContains(t, body, "migrate", previous[:7], runURL(backendID))
		if strings.Contains(body, "all is well") {
			t.Errorf("the log of another execution is shown:\n%s", body)
		}
		h.checkSteady(pull)
		checkEqual(t, "the revision", h.Google.Serving(backendID), serving)
		h.checkRan("setup", "migrate", "migrate")

		h.failHook("", "")
		h.acceptedCommand(pull, "/preview redeploy")
		h.await(pull, "ready")
		h.checkRan("setup", "migrate", "migrate", "migrate")
	})
}

func TestTeardownNeedsNeitherTheConfigNorTheLedger(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		bot := h.serve()
		unconfigured := h.open(1, withHooks(`env: {DB: "app_${pr}"}`))
		h.await(unconfigured, "ready")
		h.push(unconfigured, sandbox.Change{})
		h.awaitExecutions(3)
		h.awaitNoWorkLeft()

		forgotten := h.open(2, withHooks(`env: {DB: "app_${pr}"}`))
		h.await(forgotten, "ready")
		h.stop(bot, forgotten)
		h.push(forgotten, sandbox.Change{})
		forgotten.Close()
		h.loseLedger()
		h.serve(sweepOften)
		h.awaitNoWorkLeft()
		h.checkRan("setup", "migrate", "teardown", "setup", "migrate", "teardown")
		notTeardown := func(e fakegoogle.Execution) bool { return lastArgument(e) != "teardown" }
		for _, e := range slices.DeleteFunc(h.Google.Executions(), notTeardown) {
			checkContains(t, e.Env[0], "DB=app_")
		}
	})
}

func TestFailingTeardownStillRemovesTheServicesAndSaysSo(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.failHook("teardown", "the database is in use")
		h.serve()
		pull := h.open(number, withHooks())
		h.await(pull, "ready")
		pull.Close()
		h.awaitText(pull, "may be left")
		h.awaitText(pull, "the database is in use")
		h.awaitNoWorkLeft()
		h.checkSteady(pull)
		h.checkRan("setup", "migrate", "teardown", "teardown", "teardown")
		checkEqual(t, "the number of records", len(h.previews()), 1)
	})
}

func TestForksRunNoHooks(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.setDefaultConfig(withHooks().Config)
		h.serve(forksRun)
		pull := h.openFork(withHooks())
		h.await(pull, "waiting")
		h.acceptedCommand(pull, "/preview approve "+pull.Head())
		h.await(pull, "ready")
		pull.Close()
		h.await(pull, "removed")
		h.checkCalls(fakegoogle.CreateJob, 0)
	})
}
