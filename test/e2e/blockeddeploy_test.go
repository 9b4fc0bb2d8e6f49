package e2e

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// These tests check what happens to a running preview when its head commit cannot be
// deployed, or has nothing to deploy.

func TestPublicServiceThatCannotBeUpdatedIsRemovedOnceItMayNotBePublic(t *testing.T) {
	for name, stuck := range map[string]struct {
		change sandbox.Change
		state  string
	}{
		"no image":   {sandbox.Change{Config: backend().Config}, "waiting"},
		"bad config": {backend("memroy: 1Gi"), "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := onSQLite(t)
			h.serve()
			pull := h.open(number, backend())
			h.await(pull, "ready")
			h.push(pull, stuck.change)
			h.await(pull, stuck.state)
			h.settle(pull)
			checkEqual(t, "the services while the repository is public", h.Google.ServiceIDs(), []string{backendID})

			h.Repo.MakePrivate()
			h.sendNoOpEvent(pull)
			h.awaitServices()
		})
	}
}

func TestFailedMigrationKeepsAServiceThatTheHeadDrops(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.failHook("", "")
	h.serve()
	pull := h.open(number, withHooks())
	h.await(pull, "ready")

	h.failHook("migrate", "no")
	h.push(pull,
		withTopLevel(sandbox.Change{Config: "services:\n" + entry("api"), Images: sandbox.Images{"api": {}}}, allHooks))
	h.await(pull, "failed")
	h.settle(pull)
	checkEqual(t, "the services", h.Google.ServiceIDs(), []string{backendID})

	h.failHook("", "")
	h.acceptedCommand(pull, "/preview redeploy")
	h.awaitServices("api-gh-69")
}

func TestPushThatChangesOnlyTheTeardownIsRecorded(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	image := sandbox.ImageRef("backend", "fixed")
	_, err := h.Google.PushImage(image, fakegoogle.Image{})
	h.must(err)
	dropping := func(command string) sandbox.Change {
		return sandbox.Change{
			Config: "services: {backend: {image: '" + image + "'}}\nhooks: {teardown: {command: [" + command + "]}}\n",
		}
	}
	h.serve()
	pull := h.open(number, dropping("wrong"))
	h.await(pull, "ready")
	h.push(pull, dropping("right"))
	h.await(pull, "ready")
	pull.Close()
	h.await(pull, "removed")
	h.checkRan("right")
}

func TestForksAuthorCannotUndoAStop(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.setDefaultConfig(backend().Config)
	h.serve(forksRun)
	pull := h.openFork(backend())
	h.await(pull, "waiting")
	h.acceptedCommand(pull, "/preview approve "+pull.Head())
	h.await(pull, "ready")
	h.acceptedCommand(pull, "/preview stop")
	h.await(pull, "removed")

	pull.Close()
	h.awaitText(pull, "is closed")
	pull.Reopen()
	h.awaitText(pull, "/preview approve "+pull.Head())
	h.checkCalls(fakegoogle.CreateService, 1)
}

func TestMovingTagIsFollowedPastAnEarlierCommitsImage(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	change := sandbox.Change{Config: "services:\n  backend:\n    image: " + sandbox.ImageRef("backend", "pr-${pr}") + "\n"}
	deployed := func() {
		digest, err := h.Google.PushImage(sandbox.ImageRef("backend", "pr-69"), fakegoogle.Image{})
		h.must(err)
		h.until("the new image serves", func() bool {
			revision := h.Google.Serving(backendID)
			return revision != nil && strings.HasSuffix(revision.GetContainers()[0].GetImage(), digest)
		})
	}
	h.serve()
	pull := h.open(number, change)
	deployed()
	h.await(pull, "ready")
	for range 2 {
		h.push(pull, change)
		h.await(pull, "waiting")
	}
	deployed()
	checkContains(t, h.await(pull, "ready").Body, "may be an earlier one's")
	deployed()
}
