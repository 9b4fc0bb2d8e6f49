package e2e

import (
	"net/http"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// These tests check that access to a preview is restricted even while something else fails.

const oneViewerPolicy = "rules:\n  - {repositories: [acme/*], viewers: ['group:dev@acme.dev']}\n"

func (h *harness) failReadsOfPulls() (heal func()) {
	reply := wire.JSON(http.StatusBadGateway, "no answer")
	return h.Tap.Inject(wire.Fault{Op: fakegithub.GetPull, Refuse: &reply})
}

func TestRefusedUpdateDoesNotLeaveAServicePublic(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		denied := fakegoogle.Refusal(codes.PermissionDenied,
			"Permission 'iam.serviceaccounts.actAs' denied on service account.")
		healUpdates := h.Tap.Inject(wire.Fault{Op: fakegoogle.UpdateService, Refuse: denied})
		healCreates := h.Tap.Inject(wire.Fault{Op: fakegoogle.CreateService, Refuse: denied})
		h.Repo.MakePrivate()
		h.sendNoOpEvent(pull)
		h.awaitServices()
		h.awaitText(pull, "may no longer be public")

		healUpdates()
		healCreates()
		h.push(pull, backend())
		h.await(pull, "ready")
		checkEqual(t, "a stranger's status", h.visit(backendID), http.StatusForbidden)
	})
}

func TestUpdateThatWorksNarrowsAccessWithNoDelete(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.serve()
	pull := h.open(number, backend())
	h.await(pull, "ready")
	h.Tap.Inject(wire.Fault{
		Op: fakegoogle.UpdateService, Times: 1, Refuse: fakegoogle.Refusal(codes.Unavailable, "Try again."),
	})
	h.Repo.MakePrivate()
	h.sendNoOpEvent(pull)
	h.until("strangers are refused", func() bool { return h.visit(backendID) == http.StatusForbidden })
	h.checkCalls(fakegoogle.DeleteService, 0)
}

func TestAccessNarrowsWhileGitHubCannotBeRead(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.policy(viewersPolicy)
	bot := h.serve()
	public, private := h.open(1, backend()), h.open(2, backend("access: private"))
	h.await(public, "ready")
	h.await(private, "ready")
	h.stop(bot, public, private)

	h.failReadsOfPulls()
	h.Repo.MakePrivate()
	h.policy(oneViewerPolicy)
	h.serve(sweepOften)
	h.until("the removed viewer has no binding", func() bool {
		return slices.Equal(h.Google.Invokers("backend-gh-2"), viewers()[:1])
	})
	h.awaitServices("backend-gh-2")
}

func TestRemovedViewerLosesAccessUnderABadConfig(t *testing.T) {
	for name, loseLedger := range map[string]bool{"ledger kept": false, "ledger lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := onSQLite(t)
			h.policy(viewersPolicy)
			bot := h.serve()
			pull := h.open(number, backend("access: private"))
			h.await(pull, "ready")
			h.push(pull, backend("memroy: 1Gi"))
			h.await(pull, "failed")
			h.stop(bot, pull)
			if loseLedger {
				h.loseLedger()
				bot = h.serve(sweepOften)
				h.until("the ledger has the service again", func() bool {
					previews := h.previews()
					return len(previews) == 1 && len(previews[0].Services) == 1
				})
				h.stop(bot, pull)
			}
			h.policy(oneViewerPolicy)
			h.serve(sweepOften)
			h.until("the removed viewer has no binding", func() bool {
				return slices.Equal(h.Google.Invokers(backendID), viewers()[:1])
			})
		})
	}
}

func TestDestroyUnderOtherSettingsDeploysNothing(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.policy("rules:\n  - {repositories: [acme/*], public: false, max_previews: 1}\n")
	bot := h.serve()
	first := h.open(1, backend())
	h.await(first, "ready")
	second := h.open(2, backend())
	h.await(second, "queued")
	h.stop(bot, first, second)

	checkContains(t, h.bot("destroy", "acme/shop#1", "--policy="), "Nothing is left.")
	h.checkCalls(fakegoogle.CreateService, 1)

	h.serve()
	h.await(second, "ready")
	h.settle(first)
	h.awaitServices("backend-gh-2")
	checkEqual(t, "a stranger's status", h.visit("backend-gh-2"), http.StatusForbidden)
}
