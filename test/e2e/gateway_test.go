package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// withGateway enables the gateway for bots that start later. In queue mode nobody can sign
// in, because the bot's address is never dialled.
func (h *harness) withGateway() *harness {
	var err error
	h.program, err = h.WithGateway(h.t.Context(), h.program)
	h.must(err)
	return h
}

// gatewayID waits until the only gateway is serving.
func (h *harness) gatewayID() (id string) {
	h.t.Helper()
	h.until("a gateway is serving", func() bool {
		return slices.ContainsFunc(h.Google.ServiceIDs(), func(candidate string) bool {
			id = candidate
			revision := h.Google.Serving(id)
			return revision != nil && slices.Equal(revision.GetContainers()[0].GetArgs(), []string{"gateway"})
		})
	})
	return id
}

func (h *harness) gatewayOrigin() string { return h.Google.Origin(h.gatewayID()) }

// awaitPage waits until the page at an address, opened as the Maintainer, contains a text.
func (h *harness) awaitPage(address, want string) (seen sandbox.Seen) {
	h.t.Helper()
	visitor := sandbox.NewVisitor()
	h.until(address+" says "+want, func() bool {
		var err error
		seen, err = visitor.Open(h.t.Context(), address)
		h.must(err)
		return strings.Contains(seen.Body, want)
	})
	return seen
}

func TestGatewayAloneMayCallThePreviewAndGoesWithIt(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.withGateway().serve()
		pull := h.open(number, backend("access: reviewers"))
		report := h.await(pull, "ready")
		account, origin := h.onlyAccount(), h.gatewayOrigin()
		checkContains(t, report.Body, origin)
		checkEqual(t, "what the gateway runs as", h.Google.Serving(h.gatewayID()).GetServiceAccount(), account)
		checkEqual(t, "the service's invokers", h.Google.Invokers(backendID), []string{"serviceAccount:" + account})
		checkEqual(t, "the service's answer to a stranger", h.visit(backendID), http.StatusForbidden)
		for _, value := range env(h.container(h.gatewayID())) {
			leaked := func(credential string) bool { return strings.Contains(value, credential) }
			if slices.ContainsFunc(h.Credentials(), leaked) {
				t.Error("the gateway is given a credential")
			}
		}

		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, origin, nil)
		h.must(err)
		request.Header.Set(gateway.TokenHeader, h.Repo.ActionsToken("deployment_status", origin))
		seen, err := sandbox.NewVisitor().Send(request)
		h.must(err)
		checkContains(t, seen.Body, backendID+"-")
		h.checkSteady(pull)

		pull.Close()
		h.awaitNothingLeft()
	})
}

func TestPreviewIsReadyOnlyOnceTheGatewaysGrantWorks(t *testing.T) {
	t.Parallel()
	h := onSQLite(t).withGateway()
	h.switchAccounts(fakegoogle.AccountSwitches{HoldInvokerGrants: true})
	h.serve()
	pull := h.open(number, backend("access: reviewers"))
	origin := h.gatewayOrigin()
	h.until("the grant is made", func() bool { return len(h.Google.Invokers(backendID)) > 0 })
	h.settle(pull)
	checkContains(t, h.awaitPage(origin, "still deploying").Body, "/pull/69")
	h.checkNeverReported("ready")

	h.switchAccounts(fakegoogle.AccountSwitches{})
	h.await(pull, "ready")
	h.awaitPage(origin, backendID+"-")
	h.checkNeverReported("failed")
}

func TestGatewayOfAFailedPreviewSaysSo(t *testing.T) {
	t.Parallel()
	h := onSQLite(t).withGateway()
	h.serve()
	h.await(h.open(number, backendThat(fakegoogle.NeverListens, "access: reviewers")), "failed")
	checkContains(t, h.awaitPage(h.gatewayOrigin(), "failed to deploy").Body, "/pull/69")
}

func TestGatewayWaitsForTheAccountQuota(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.switchAccounts(fakegoogle.AccountSwitches{Quota: 1})
		h.withGateway().serve()
		first := h.open(1, backend("access: reviewers"))
		h.await(first, "ready")
		second := h.open(2, backend("access: reviewers"))
		checkContains(t, h.await(second, "queued").Body, "quota of service accounts")
		first.Close()
		h.await(second, "ready")
		h.checkNeverReported("failed")
	})
}

func TestGatewayRefusesToStartWithoutItsSettings(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	_, err := h.Run(t.Context(), h.program, "gateway")
	if err == nil || !strings.Contains(err.Error(), "BOT_GATEWAY is required") {
		t.Errorf("got %v", err)
	}
}
