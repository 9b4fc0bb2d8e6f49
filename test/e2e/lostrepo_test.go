package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func TestQuietGitHubDeletesNothing(t *testing.T) {
	t.Parallel()
	refuse := func(match func(wire.Call) bool, status int) func(*harness) func() {
		return func(h *harness) func() {
			return h.Tap.Inject(wire.Fault{Match: match, Refuse: fakegithub.Refusal(status, http.StatusText(status))})
		}
	}
	answer := func(op wire.Op, body string) func(*harness) func() {
		return func(h *harness) func() {
			return h.Tap.Inject(wire.Fault{Op: op, Refuse: new(wire.JSON(http.StatusOK, json.RawMessage(body)))})
		}
	}
	inRepository := func(c wire.Call) bool {
		listing := c.Op == fakegithub.ListInstallations || c.Op == fakegithub.ListRepos
		return toGitHub(c) && !listing && c.Op != fakegithub.CreateToken
	}
	for name, begin := range map[string]func(*harness) (end func()){
		"outage":                      refuse(toGitHub, http.StatusBadGateway),
		"404 for everything":          refuse(toGitHub, http.StatusNotFound),
		"404 for the repository":      refuse(inRepository, http.StatusNotFound),
		"short page of pull requests": answer(fakegithub.ListPulls, `[]`),
		"short page of repositories":  answer(fakegithub.ListRepos, `{"total_count":0,"repositories":[]}`),
		"short page of installations": answer(fakegithub.ListInstallations, `[]`),
		"suspension": func(h *harness) func() {
			h.Installation.Suspend()
			return h.Installation.Unsuspend
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(_ *testing.T, h *harness) {
				h.serve(sweepOften)
				pull := h.open(number, backendWithSHA())
				h.awaitServing(pull)

				end := begin(h)
				h.awaitSweeps(3)
				h.sendNoOpEvent(pull)
				h.awaitSweeps(2)
				end()

				h.push(pull, backendWithSHA())
				h.awaitServing(pull)
				h.checkCalls(fakegoogle.DeleteService, 0)
				h.checkNeverReported("removed")
			})
		})
	}
}

func TestRepositoryOutOfOurHandsIsTornDown(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*harness){
		"uninstalled": func(h *harness) { h.Installation.Uninstall() },
		"uninstalled with no webhook": func(h *harness) {
			h.dropWebhooks()
			h.Installation.Uninstall()
		},
		"removed":                       func(h *harness) { h.Repo.Remove() },
		"deleted":                       func(h *harness) { h.Repo.Delete() },
		"transferred away from the App": func(h *harness) { h.Repo.Transfer("stranger") },
		"transferred out of the owners": func(h *harness) {
			h.GitHub.Install("stranger")
			h.Repo.Transfer("stranger")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(_ *testing.T, h *harness) {
				h.allowSecrets()
				h.serve(sweepOften)
				h.awaitServing(h.open(number, withAccount(dbSecret)))
				lose(h)
				h.awaitNothingLeft(dbSecret)
			})
		})
	}
}

func TestMovedRepositoryKeepsItsPreviewsUnderItsNewRule(t *testing.T) {
	t.Parallel()
	const movedAccount = "moved@acme-previews.iam.gserviceaccount.com"
	for name, move := range map[string]func(*harness){
		"renamed":     func(h *harness) { h.Repo.Rename("store") },
		"transferred": func(h *harness) { h.Repo.Transfer("acme-labs") },
		"transferred with no webhook": func(h *harness) {
			h.dropWebhooks()
			h.Repo.Transfer("acme-labs")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(_ *testing.T, h *harness) {
				h.GitHub.Install("acme-labs")
				h.policy("rules:\n  - repositories: [acme/store, acme-labs/*]\n    runtime_account: " + movedAccount + "\n")
				h.serve(sweepOften, "BOT_OWNERS=acme,acme-labs")
				pull := h.open(number, backendWithSHA())
				h.awaitServing(pull)

				move(h)
				h.until("the preview runs as the new rule's account", func() bool {
					return h.Google.Serving(backendID).GetServiceAccount() == movedAccount
				})
				h.awaitSweeps(3)
				h.push(pull, backendWithSHA())
				h.awaitServing(pull)
				h.checkCalls(fakegoogle.CreateService, 1)
				h.checkCalls(fakegoogle.DeleteService, 0)
			})
		})
	}
}
