package engine

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/binding"
	"github.com/previewbot/previewbot/internal/preview/component/service"
	"github.com/previewbot/previewbot/internal/spec"
)

type bindingHandler struct {
	*deployment
	want binding.Want
}

func (h bindingHandler) apply(ctx context.Context) component.Result {
	if h.want.Kind() == ledger.KindSecretReaders {
		return h.bindings.Apply(ctx, h.want, h.tracker.Track(h.names.Account("")).UID+h.secretUID(h.want.Binding))
	}
	want := binding.Want{Binding: h.withExistingMembers()}
	on := h.tracker.Lookup(service.Resource(want.Binding.Ref, want.Binding.Role))
	if on == nil || on.Phase != ledger.Present || len(want.Binding.Members) == 0 {
		return component.Result{}
	}
	// A binding holds for one life of the service, and of each account in it.
	uid := on.UID
	for _, own := range h.tracker.All(ledger.KindAccount) {
		if slices.Contains(want.Binding.Members, binding.Member(own.Name)) {
			uid += "/" + own.UID
		}
	}
	result := h.bindings.Apply(ctx, want, uid)
	if result.Err == nil {
		return result
	}
	// A link that its viewers cannot open is not ready.
	h.outcome(want.Binding.Role).unreachable = true
	if fault.Of(result.Err).Cause == fault.Propagation && !h.tracker.hasNew(ledger.KindAccount) {
		// A viewer that does not exist is a mistake in the policy.
		result.Err = &fault.Error{Kind: fault.Refused, Message: result.Err.Error()}
	}
	return result
}

// withExistingMembers leaves the gateway's account out until it has been made. That
// can take minutes, and the other members need not wait.
func (h bindingHandler) withExistingMembers() ledger.Resource {
	wanted := h.want.Binding
	if h.rec.Service(spec.GatewayRole) == nil {
		return wanted
	}
	gateway := h.names.Account(spec.GatewayRole)
	if tracked := h.tracker.Lookup(gateway); tracked == nil || tracked.Phase != ledger.Present {
		isGateway := func(member string) bool { return member == binding.Member(gateway.Name) }
		wanted.Members = slices.DeleteFunc(slices.Clone(wanted.Members), isGateway)
	}
	return wanted
}

func (h bindingHandler) resources() []ledger.Resource {
	if len(h.withExistingMembers().Members) == 0 {
		return nil
	}
	return []ledger.Resource{h.want.Binding}
}
