package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func TestQueuedBuildIsShownApartAndFollowedByItsID(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.allowBuilds()
	h.Google.LimitBuilds(1)
	release := h.holdBuilds()
	h.serve()
	first := h.open(1, fromSource("RUN echo one"))
	h.await(first, "building")
	second := h.open(2, fromSource("RUN echo two"))
	checkContains(t, h.await(second, "queued").Body, "Waiting for a build machine")
	release()
	h.await(first, "ready")
	checkContains(t, h.await(second, "ready").Body, "Time taken: source ", " · queue ", " · build ", " · rollout ")
	for _, call := range h.Tap.Calls(fakegoogle.ListBuilds) {
		if strings.Contains(call.Query.Get("filter"), "-pr") {
			t.Errorf("a build whose id is known was searched for by its tag: %v", call)
		}
	}
}

func TestRegionThatMayNotBuildIsTheOperatorsToFix(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.allowBuilds()
	h.Google.AllowBuildsOnlyIn("europe-west1")
	bot := h.serve()
	pull := h.open(number, fromSource())
	checkContains(t, h.await(pull, "failed").Body, "**The operator can fix this** by setting `BOT_BUILD_REGION`")
	h.stop(bot, pull)

	h.serve("BOT_BUILD_REGION=europe-west1")
	h.push(pull, fromSource("RUN false"))
	checkContains(t, h.await(pull, "failed").Body, "cloud-build/builds;region=europe-west1/")
	h.push(pull, fromSource("RUN echo fixed"))
	h.await(pull, "ready")
	checkContains(t, h.container(backendID).GetImage(), sandbox.Region+"-docker.pkg.dev/")
}

func TestBuildpackCommandsUseTheLauncherAndSurviveALostLedger(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.allowBuilds()
	bot := h.serve()
	pull := h.open(number, sandbox.Change{
		Config: "services: {backend: {build: {}, command: [npm, start]}}\nhooks: {migrate: {command: [npm, run, migrate]}}\n",
		Files:  fakegithub.Files{"package.json": "{}\n"},
	})
	checkContains(t, h.await(pull, "ready").Body, "Built with buildpacks", " · hooks ")
	const launcher = "/cnb/lifecycle/launcher"
	container := h.container(backendID)
	checkEqual(t, "the service's command", slices.Concat(container.GetCommand(), container.GetArgs()),
		[]string{launcher, "--", "npm", "start"})
	checkEqual(t, "the hook's command", h.Google.Executions()[0].Command,
		[]string{launcher, "--", "npm", "run", "migrate"})
	h.stop(bot, pull)
	writes := len(h.Tap.Writes())

	h.loseLedger()
	h.serve(sweepOften)
	h.until("the ledger has the preview again", func() bool {
		return slices.ContainsFunc(h.previews(), func(p operator.Preview) bool { return p.State == "ready" })
	})
	h.settle(pull)
	h.checkNoWritesSince(writes)
}

func TestSharedCacheOutlivesAPullRequestButNotTheInstallation(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.allowBuilds()
	h.serve(sweepOften)
	pull := h.open(number, fromSource())
	h.await(pull, "ready")
	pull.Close()
	h.await(pull, "removed")
	packages := h.Google.Packages()
	if len(packages) != 1 || !strings.HasSuffix(packages[0], "-pr0/backend") {
		t.Fatalf("the packages are %q, want only the repository's cache", packages)
	}
	h.Installation.Uninstall()
	h.until("the cache is deleted", func() bool { return len(h.Google.Packages()) == 0 })
}

func TestDestroyRemovesACacheThatIsStillInTheInbox(t *testing.T) {
	h := operatorHarness(t)
	h.allowBuilds()
	path := filepath.Join(t.TempDir(), "ledger.db")
	h.program.Env = append(h.program.Env, "BOT_LEDGER=sqlite:"+path)
	bot := h.serve()
	pull := h.open(number, fromSource())
	h.await(pull, "ready")
	h.stop(bot, pull)

	backend, err := sqlite.Open(t.Context(), path)
	h.must(err)
	defer backend.Close()
	stored := ledger.New(ledger.TablesOn(backend), time.Now)
	record, err := stored.Get(t.Context(), ledger.Key{Repo: h.Repo.ID()})
	h.must(err)
	record.Resources[0].WrittenAt = time.Now()
	h.must(stored.Wake(t.Context(), record.Key, ledger.Note{Found: record.Resources}))

	checkContains(t, h.bot("destroy", "--all", "--yes"), "Nothing is left.")
	checkEqual(t, "the number of packages", len(h.Google.Packages()), 0)
}
