package preview

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// A gateway is one more service of the plan, with an account of its own. So it
// is named, tracked, rolled out and removed as the others are.

// Gateways asks running gateways.
type Gateways interface {
	// Check returns nil if the gateway at an address may call all its services.
	Check(ctx context.Context, url string) error
}

// gatewayOrigin returns the link that a preview's gateway has or would have.
func (m *Manager) gatewayOrigin(rec *ledger.Record) string {
	if m.Gateway.Image == "" {
		return ""
	}
	return m.url(rec, spec.GatewayRole, m.currentName(rec, spec.GatewayRole).Name)
}

// planGateway returns the service that serves a plan's routes.
func (m *Manager) planGateway(rec *ledger.Record, plan config.Plan) config.Planned {
	told := spec.Gateway{
		Origin: m.gatewayOrigin(rec), Bot: m.Gateway.BotURL, ActionsIssuer: m.Gateway.ActionsIssuer,
		Repo: rec.Key.Repo, Number: rec.Key.Number, PullURL: rec.Pull.URL, Public: !plan.SignIn,
	}
	planned := config.Planned{Name: spec.GatewayRole}
	for _, route := range plan.Routes {
		to := spec.Route{Prefix: route.Prefix, URL: route.Fallback}
		if i := slices.IndexFunc(plan.Services, func(s config.Planned) bool { return s.Name == route.Service }); i >= 0 {
			// Not a custom domain: Cloud Run routes and checks tokens by its own.
			to.URL, to.Private = m.Place.URL(m.currentName(rec, route.Service).Name), plan.Services[i].Spec.Access != spec.AccessPublic
			planned.Refers = append(planned.Refers, route.Service)
		}
		told.Routes = append(told.Routes, to)
	}
	settings, _ := json.Marshal(told) // It holds nothing that JSON cannot encode.
	planned.Spec = spec.Service{
		Image: m.Gateway.Image, Args: []string{"gateway"}, Env: []spec.EnvVar{{Name: spec.GatewayVariable, Value: string(settings)}},
		MilliCPU: 1000, MemoryBytes: 256 << 20, CPUIdle: true, Concurrency: 250, MaxInstances: 2,
		// The service behind it ends a request, or a WebSocket, by its own timeout.
		Timeout: time.Hour,
		Ingress: spec.IngressAll, Access: spec.AccessPublic, Account: m.ownAccount(rec, spec.GatewayRole).Name,
	}
	return planned
}

// verifyGateway holds "ready" back until the gateway's grants work, which can be
// minutes after they were made. It asks once for each account and set of
// services, so an ordinary push costs no call.
func (p *pass) verifyGateway(ctx context.Context, planned config.Planned) error {
	gateway := p.rec.Service(spec.GatewayRole)
	if gateway.State != ledger.Ready {
		return nil
	}
	facts := []string{p.ownAccount(&p.rec, spec.GatewayRole).UID}
	var pending, failed bool
	for _, name := range planned.Refers {
		service := p.rec.Service(name)
		if service.Profile.Access == spec.AccessPublic {
			continue
		}
		// One that has failed from the start must not hide the others' links.
		if service.Failure != nil && service.Revision == "" {
			failed = true
			continue
		}
		grant := p.rec.Resource(ledger.Resource{Kind: ledger.KindInvokers, Ref: service.Ref})
		if service.Revision == "" || grant == nil || grant.Phase != ledger.Present {
			pending = true
			continue
		}
		facts = append(facts, grant.UID)
	}
	pending = pending || failed && len(facts) == 1
	want := spec.Fingerprint(strings.Join(facts, " "))
	if !pending && gateway.Verified == want {
		return nil
	}
	gateway.State = ledger.Deploying
	if pending {
		return nil // Whatever it waits for has the next pass scheduled.
	}
	if err := p.Cloud.Gateways.Check(ctx, p.Place.URL(gateway.Ref.Name)); err != nil {
		if p.fresh(ledger.KindInvokers) || fault.Is(err, fault.Transient) && p.fresh(ledger.KindService) {
			return &fault.Error{Kind: fault.Throttled, Cause: fault.Propagation, Message: err.Error()}
		}
		return &fault.Error{Kind: fault.Refused, Cause: fault.Permission, Message: "the preview's gateway cannot call its services: " + err.Error()}
	}
	gateway.State, gateway.Verified = ledger.Ready, want
	return nil
}

// routeTo returns the shortest prefix that leads to a service, or "".
func routeTo(plan config.Plan, service string) (prefix string) {
	for _, route := range plan.Routes {
		if route.Service == service {
			prefix = route.Prefix
		}
	}
	return prefix
}
