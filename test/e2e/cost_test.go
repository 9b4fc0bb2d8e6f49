package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func TestWhenSaysWhatBringsAPreview(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		change, labels := withTopLevel(backend(), "when: {label: show-me, base: [main]}"), []string{"show-me"}
		bot := h.propose(fakegithub.Proposal{Number: 1, Author: "dependabot[bot]", Labels: labels}, change)
		stacked := h.propose(fakegithub.Proposal{Number: 2, Base: "other", Labels: labels}, change)
		pull := h.propose(fakegithub.Proposal{Number: number, Draft: true}, change)
		checkContains(t, h.await(bot, "skipped").Body, "`dependabot[bot]`", "when.bots")
		checkContains(t, h.await(stacked, "skipped").Body, "into `main`")
		checkContains(t, h.await(pull, "skipped").Body, "draft")
		h.awaitChecks(pull.Head(), "skipped")
		pull.MarkReady()
		h.awaitText(pull, "`show-me`")
		h.checkCalls(fakegoogle.CreateService, 0)

		pull.Label("show-me")
		h.awaitChecks(pull.Head(), "skipped", "success")
		pull.Unlabel("show-me")
		h.await(pull, "skipped")
		h.acceptedCommand(bot, "/preview deploy")
		h.awaitServices("backend-gh-1")
	})
}

func TestSweepUndoesNeitherAStopNorAnExpiry(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve("BOT_SWEEP_INTERVAL=500ms")
		expiring, stopped := h.open(1, withTopLevel(backend(), "ttl: 5s")), h.open(2, backend())
		checkContains(t, h.await(stopped, "ready").Body, "Expires on")
		h.acceptedCommand(stopped, "/preview stop")
		h.await(stopped, "removed")
		checkContains(t, h.await(expiring, "removed").Body, "expired", "5 seconds", "/preview deploy")
		creates := len(h.Tap.Calls(fakegoogle.CreateService))
		h.awaitSweeps(3)
		h.checkCalls(fakegoogle.CreateService, creates)

		h.push(expiring, backend())
		h.push(stopped, backend())
		h.awaitServices("backend-gh-1", "backend-gh-2")
	})
}

func TestExtendCountsFromNow(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		pull := h.open(number, withTopLevel(backend(), "ttl: 2h"))
		pull.Backdate(time.Hour)
		h.serve()
		expiry := func(body string) string { return body[strings.Index(body, "Expires on"):] }
		before := expiry(h.await(pull, "ready").Body)
		h.acceptedCommand(pull, "/preview extend")
		if after := expiry(h.await(pull, "ready").Body); after == before {
			t.Errorf("the comment still says %s", after)
		}
		h.checkCalls(fakegoogle.UpdateService, 0)
	})
}

func TestAtTheCapANewPreviewWaitsInLine(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.policy("rules:\n  - {repositories: [acme/*], max_previews: 1}\n")
		h.serve()
		first := h.open(1, backend())
		h.await(first, "ready")
		second := h.open(2, backend())
		checkContains(t, h.await(second, "queued").Body, "max_previews: 1")
		h.awaitChecks(second.Head(), "queued")
		third := h.open(3, backend())
		h.await(third, "queued")

		h.push(first, backend("min_instances: 1"))
		checkContains(t, h.await(first, "ready").Body, "about $10 a month")
		h.checkCalls(fakegoogle.CreateService, 1)

		first.Close()
		h.awaitChecks(second.Head(), "success")
		checkEqual(t, "the services", h.Google.ServiceIDs(), []string{"backend-gh-2"})
		h.acceptedCommand(second, "/preview stop")
		h.await(third, "ready")
	})
}
