package engine

import (
	"context"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

// Gateways asks running gateways.
type Gateways interface {
	// Check returns nil if the gateway at an address may call all its services.
	Check(ctx context.Context, url string) error
}

// gatewayHandler holds "ready" back until the gateway's bindings work, which can be
// minutes after they were made. It asks once for each account and set of services,
// so an ordinary push costs no call.
type gatewayHandler struct {
	*deployment
	want plan.GatewayCheck
}

func (h gatewayHandler) apply(ctx context.Context) component.Result {
	gateway, known := h.rec.Service(spec.GatewayRole), h.outcome(spec.GatewayRole)
	bindings, complete := h.bindingsFingerprint()
	if !complete {
		known.unreachable = true
		return component.Result{} // Whatever is missing has the next pass scheduled.
	}
	if gateway.Verified != bindings {
		if err := h.Cloud.Gateways.Check(ctx, h.Settings.Place.URL(gateway.Ref.Name)); err != nil {
			known.unreachable = true
			return component.Error(h.explain(err))
		}
	}
	gateway.Verified = bindings
	return component.Result{Phase: component.Ready}
}

// bindingsFingerprint identifies the gateway's account and its bindings on the private
// services. The fingerprint is not complete while one of those services is on its way.
func (h gatewayHandler) bindingsFingerprint() (fingerprint string, complete bool) {
	uids := []string{h.tracker.Track(h.names.Account(spec.GatewayRole)).UID}
	someFailed := false
	for _, name := range h.want.Services {
		s := h.rec.Service(name)
		if h.isPublic(name) {
			continue
		}
		// A service that has failed from the start must not hide the others' links.
		if s.Failure != nil && s.Revision == "" {
			someFailed = true
			continue
		}
		invokers := h.tracker.Lookup(ledger.Resource{Kind: ledger.KindInvokers, Ref: s.Ref})
		if s.Revision == "" || invokers == nil || invokers.Phase != ledger.Present {
			return "", false
		}
		uids = append(uids, invokers.UID)
	}
	return spec.Fingerprint(strings.Join(uids, " ")), !someFailed || len(uids) > 1
}

// isPublic reports whether the gateway needs no binding to call a service.
func (h gatewayHandler) isPublic(role string) bool {
	return h.goal.Plan.Service(role).Spec.Access == spec.AccessPublic || h.staysPublic(h.rec.Service(role))
}

func (h gatewayHandler) explain(err error) error {
	isStarting := fault.Is(err, fault.Transient) && h.tracker.hasNew(ledger.KindService)
	if isStarting || h.tracker.hasNew(ledger.KindInvokers) {
		return &fault.Error{Kind: fault.Throttled, Cause: fault.Propagation, Message: err.Error()}
	}
	message := "the preview's gateway cannot call its services: " + err.Error()
	return &fault.Error{Kind: fault.Refused, Cause: fault.Permission, Message: message}
}

func (gatewayHandler) resources() []ledger.Resource { return nil }
