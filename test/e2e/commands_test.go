package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// command posts a comment, and checks the bot's reaction to it.
func (h *harness) command(pull *fakegithub.Pull, author, text, reaction string) {
	h.t.Helper()
	id := pull.Comment(author, text)
	var got []string
	h.until(text+" is acknowledged", func() bool {
		comments := pull.Comments()
		got = comments[slices.IndexFunc(comments, func(c fakegithub.Comment) bool { return c.ID == id })].Reactions
		return len(got) > 0
	})
	checkEqual(h.t, "the reactions to "+text, got, []string{reaction})
}

func (h *harness) acceptedCommand(pull *fakegithub.Pull, text string) {
	h.t.Helper()
	h.command(pull, fakegithub.Maintainer, text, "+1")
}

// refusedCommand checks that the bot refuses a command and gives the reason.
func (h *harness) refusedCommand(pull *fakegithub.Pull, author, text, reason string) {
	h.t.Helper()
	h.command(pull, author, text, "confused")
	h.awaitText(pull, reason)
}

// awaitText waits until the bot's comment contains a text, and returns the comment.
func (h *harness) awaitText(pull *fakegithub.Pull, text string) (body string) {
	h.t.Helper()
	h.until("the comment says "+text, func() bool {
		body = sandbox.ReportOn(pull).Body
		return strings.Contains(body, text)
	})
	return body
}

func TestCommandsActOnceHoweverOftenTheyAreDelivered(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		h.acceptedCommand(pull, "/Preview  STOP\r\n")
		checkContains(t, h.await(pull, "removed").Body, "stopped", "/preview deploy")
		h.awaitServices()
		h.awaitDeployments("inactive")

		h.acceptedCommand(pull, "/preview deploy")
		h.awaitChecks(pull.Head(), "success", "success")
		revision := h.Google.Serving(backendID).GetName()
		h.acceptedCommand(pull, "/preview redeploy")
		h.awaitDeployments("inactive", "inactive", "success")
		if h.Google.Serving(backendID).GetName() == revision {
			t.Error("redeploy made no new revision")
		}

		h.settle(pull)
		writes := len(h.Tap.Writes())
		for _, delivery := range h.GitHub.Deliveries() {
			if delivery.Event == "issue_comment" {
				checkEqual(t, "the answer to a redelivery", h.GitHub.Deliver(delivery).Status, http.StatusAccepted)
			}
		}
		h.settle(pull)
		h.checkNoWritesSince(writes)
	})
}

func TestRefusedCommandsGetAReason(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.Repo.Grant("tess", "triage")
		h.Repo.Grant("max", "maintain")
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		pull.Comment("max", "> /preview stop\n\nWhy?")
		h.refusedCommand(pull, "visitor", "/preview stop", "`/preview stop` needs write access")
		h.refusedCommand(pull, "tess", "/preview redeploy", "`/preview redeploy` needs write access")
		h.refusedCommand(pull, "max", "/preview halt", "`/preview halt` is not a command")
		h.refusedCommand(pull, "max", "/preview approve "+pull.Head(), "Only a pull request from a fork")
		h.command(pull, "visitor", "/preview help", "+1")
		h.awaitText(pull, "/preview approve FULL_SHA")
		h.checkCalls(fakegoogle.UpdateService, 0)
		h.checkCalls(fakegoogle.DeleteService, 0)

		h.command(pull, "max", "/preview stop", "+1")
		h.refusedCommand(pull, "max", "/preview extend", "no preview to extend")
		pull.Close()
		h.refusedCommand(pull, "max", "/preview deploy", "while the pull request is closed")
		h.awaitServices()
	})
}

func TestCommandWaitsWhilePermissionIsUnknown(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		mend := h.Tap.Inject(wire.Fault{
			Op: fakegithub.GetPermission, Refuse: fakegithub.Refusal(http.StatusBadGateway, "Server Error"),
		})
		pull.Comment(fakegithub.Maintainer, "/preview stop")
		h.settle(pull)
		h.checkCalls(fakegoogle.DeleteService, 0)
		mend()
		h.await(pull, "removed")
	})
}
