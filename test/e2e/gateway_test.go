package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/spec"
)

// withGateway turns sign-in on for bots that start later. In queue mode nobody can sign
// in, because the bot's address is never dialled.
func (h *harness) withGateway() *harness {
	var err error
	h.program, err = h.WithGateway(h.t.Context(), h.program)
	h.must(err)
	return h
}

// gatewayID waits until a guard or a separate gateway serves the only preview's routes, and returns its service.
func (h *harness) gatewayID() (id string) {
	h.t.Helper()
	hasRoutes := func(c *runpb.Container) bool {
		settings, err := gateway.Parse(env(c)[spec.GatewayVariable])
		return err == nil && len(settings.Routes) > 0
	}
	h.until("a gateway is serving", func() bool {
		return slices.ContainsFunc(h.Google.ServiceIDs(), func(candidate string) bool {
			id = candidate
			return slices.ContainsFunc(h.Google.Serving(id).GetContainers(), hasRoutes)
		})
	})
	return id
}

func (h *harness) gatewayOrigin() string { return h.Google.Origin(h.gatewayID()) }

const (
	separateGateways = "BOT_SEPARATE_GATEWAYS=true"
	roomyPolicy      = "rules:\n  - {repositories: [acme/*], max_cpu: 8, max_memory: 32Gi}\n"
)

// withSeparateGateways lets a crowded service have a separate gateway.
func (h *harness) withSeparateGateways() *harness {
	h.policy(roomyPolicy)
	h.program.Env = append(h.program.Env, separateGateways)
	return h.withGateway()
}

// crowded returns a commit whose service is for reviewers, and whose nine sidecars leave no room for a guard.
func crowded(outcome fakegoogle.Outcome) sandbox.Change {
	settings := []string{"access: reviewers", "sidecars:"}
	for n := range 9 {
		settings = append(settings,
			fmt.Sprintf("  side%d: {image: '%s', cpu: 0.25}", n, sandbox.ImageRef("side", "${sha}")))
	}
	change := backendThat(outcome, settings...)
	change.Images["side"] = fakegoogle.Image{}
	return change
}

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
		h.withSeparateGateways().serve()
		pull := h.open(number, crowded(fakegoogle.Starts))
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
	h := onSQLite(t).withSeparateGateways()
	h.switchAccounts(fakegoogle.AccountSwitches{HoldInvokerGrants: true})
	h.serve()
	pull := h.open(number, crowded(fakegoogle.Starts))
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
	h := onSQLite(t).withSeparateGateways()
	h.serve()
	h.await(h.open(number, crowded(fakegoogle.NeverListens)), "failed")
	checkContains(t, h.awaitPage(h.gatewayOrigin(), "failed to deploy").Body, "/pull/69")
}

func TestGatewayWaitsForTheAccountQuota(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.switchAccounts(fakegoogle.AccountSwitches{Quota: 1})
		h.withSeparateGateways().serve()
		first := h.open(1, crowded(fakegoogle.Starts))
		h.await(first, "ready")
		second := h.open(2, crowded(fakegoogle.Starts))
		checkContains(t, h.await(second, "queued").Body, "quota of service accounts")
		first.Close()
		h.await(second, "ready")
		h.checkNeverReported("failed")
	})
}

func TestSeparateGatewayKeepsItsLinkOnceTheSettingIsGone(t *testing.T) {
	t.Parallel()
	h := onSQLite(t).withSeparateGateways()
	bot := h.serve()
	pull := h.open(number, crowded(fakegoogle.Starts))
	h.await(pull, "ready")
	origin, services := h.gatewayOrigin(), h.Google.ServiceIDs()
	checkEqual(t, "the number of services", len(services), 2)
	h.terminate(bot)

	h.serve("BOT_SEPARATE_GATEWAYS=false")
	for _, change := range []sandbox.Change{crowded(fakegoogle.Starts), backend("access: reviewers")} {
		h.push(pull, change)
		checkContains(t, h.await(pull, "ready").Body, origin)
		checkEqual(t, "the services", h.Google.ServiceIDs(), services)
		checkEqual(t, "a stranger's status at the service", h.visit(backendID), http.StatusForbidden)
		h.awaitPage(origin, h.revision(backendID))
	}

	checkContains(t, h.await(h.open(70, backend("access: reviewers")), "ready").Body, h.Google.Origin("backend-gh-70"))
	checkEqual(t, "the number of services", len(h.Google.ServiceIDs()), 3)
}

func TestGatewayRefusesToStartWithoutItsSettings(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	_, err := h.Run(t.Context(), h.program, "gateway")
	if err == nil || !strings.Contains(err.Error(), "BOT_GATEWAY is required") {
		t.Errorf("got %v", err)
	}
}
