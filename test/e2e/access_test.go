package e2e

import (
	"net/http"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

const viewersPolicy = "rules:\n  - {repositories: [acme/*], viewers: ['group:dev@acme.dev', 'user:qa@acme.dev']}\n"

func viewers() []string { return []string{"group:dev@acme.dev", "user:qa@acme.dev"} }

func TestPrivateRepositoryOpensItsPreviewOnlyToViewers(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.Repo.MakePrivate()
		h.policy(viewersPolicy)
		h.serve()
		pull := h.open(number, backend())
		checkContains(t, h.await(pull, "ready").Body, "gcloud run services proxy")
		checkEqual(t, "the invokers", h.Google.Invokers(backendID), viewers())
		checkEqual(t, "an anonymous visit", h.visit(backendID), http.StatusForbidden)
		h.checkSteady(pull)
	})
}

func TestAccessFollowsTheConfig(t *testing.T) {
	const iapAgent = "serviceAccount:service-" + sandbox.ProjectNumber + "@gcp-sa-iap.iam.gserviceaccount.com"
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.Google.Switch(func(s *fakegoogle.Switches) { s.DomainRestricted = true })
		h.policy(viewersPolicy)
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		checkEqual(t, "a visit to a public preview", h.visit(backendID), http.StatusOK)

		h.push(pull, backend("access: iap"))
		h.await(pull, "ready")
		checkEqual(t, "IAP", h.Google.Service(backendID).GetIapEnabled(), true)
		checkEqual(t, "the viewers behind IAP", h.Google.IAPViewers(backendID), viewers())
		checkEqual(t, "the invokers behind IAP", h.Google.Invokers(backendID), []string{iapAgent})
		checkEqual(t, "a visit behind IAP", h.visit(backendID), http.StatusForbidden)
		h.checkSteady(pull)

		h.push(pull, backend("access: private"))
		h.await(pull, "ready")
		checkEqual(t, "IAP", h.Google.Service(backendID).GetIapEnabled(), false)
		checkEqual(t, "the invokers of a private preview", h.Google.Invokers(backendID), viewers())
		checkEqual(t, "a visit to a private preview", h.visit(backendID), http.StatusForbidden)
	})
}
