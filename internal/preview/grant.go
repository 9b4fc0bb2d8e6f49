package preview

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// grant gives a role to want's members and takes it from those that we added
// before. A policy does not survive its service, nor a binding its account, so
// a grant is made again when want has another UID. A redeploy makes it again
// too, in case someone removed it.
func (p *pass) grant(ctx context.Context, want ledger.Resource) error {
	tracked, attempt := p.track(want), p.rec.Attempt
	if late := p.rec.LateEdits; late.After(p.Now()) && late.After(tracked.RecheckAt) {
		tracked.RecheckAt = late
	}
	made := tracked.Phase == ledger.Present && tracked.UID == want.UID && slices.Equal(tracked.Members, want.Members)
	if made && !p.reached(tracked.RecheckAt) && (attempt.RequestID == "" || tracked.MadeIn == attempt.Seq) {
		p.deployAt(tracked.RecheckAt)
		return nil
	}
	former := slices.DeleteFunc(slices.Clone(tracked.Members), func(m string) bool { return slices.Contains(want.Members, m) })
	tracked.Phase, tracked.Members = ledger.Planned, slices.Concat(want.Members, former)
	if err := p.editPolicy(ctx, tracked, want.Members, former); err != nil {
		return err
	}
	tracked.Phase, tracked.UID, tracked.Members = ledger.Present, want.UID, want.Members
	tracked.MadeIn, tracked.RefusedIn = attempt.Seq, 0
	return nil
}

// noteLateEdits keeps what is known of a grant's edits past the grant itself.
func (p *pass) noteLateEdits(grant *ledger.Resource) {
	if grant.Sending {
		p.rec.LateEdits = p.Now().Add(schedule.LandsWithin)
	} else if grant.RecheckAt.After(p.rec.LateEdits) {
		p.rec.LateEdits = grant.RecheckAt
	}
}

// revoke takes the role from every member that we may have added. It is final
// unless an earlier grant could still land.
func (p *pass) revoke(ctx context.Context, r ledger.Resource) (final bool, _ error) {
	tracked := p.track(r)
	tracked.Phase = ledger.Deleting
	if err := p.editPolicy(ctx, tracked, nil, tracked.Members); err != nil {
		return fault.Is(err, fault.NotFound), fault.Ignore(err, fault.NotFound)
	}
	return tracked.RecheckAt.IsZero(), nil
}

// editPolicy makes one edit. A policy has no marks for the sweep to find, and
// an edit that changes nothing does not move the etag against a late one. So
// after an edit of unknown outcome, the edit is made once more when that one
// can no longer land.
func (p *pass) editPolicy(ctx context.Context, tracked *ledger.Resource, add, remove []string) error {
	if tracked.Sending {
		tracked.RecheckAt = p.Now().Add(schedule.LandsWithin)
	}
	last := p.reached(tracked.RecheckAt)
	stillWanted := func(member string) bool { return slices.Contains(add, member) }
	remove = slices.DeleteFunc(slices.Concat(remove, tracked.Former), stillWanted)
	slices.Sort(remove)
	remove = slices.Compact(remove)
	tracked.Sending = true
	if _, err := p.intend(ctx, *tracked); err != nil {
		return err
	}
	err := p.Cloud.Policies.Edit(ctx, tracked.Kind, tracked.Ref, add, remove)
	tracked.Sending = fault.Is(err, fault.Transient)
	if last && err == nil {
		tracked.RecheckAt = time.Time{}
	}
	if err != nil {
		return err
	}
	if tracked.Former = nil; !tracked.RecheckAt.IsZero() {
		tracked.Former = remove
	}
	p.deployAt(tracked.RecheckAt)
	return nil
}

// viewerGrants returns the grants that open a service to the policy's viewers,
// and to the services that call it.
func (p *pass) viewerGrants(service *ledger.Service, access spec.Access, viewers, callers []string) []ledger.Resource {
	on := func(kind ledger.Kind, members ...string) ledger.Resource {
		return ledger.Resource{Kind: kind, Ref: service.Ref, Role: service.Name, Members: members}
	}
	switch {
	case access == spec.AccessIAP && len(viewers) > 0:
		return []ledger.Resource{on(ledger.KindInvokers, p.Place.IAPAgent()), on(ledger.KindIAPViewers, viewers...)}
	case access == spec.AccessIAP:
		return []ledger.Resource{on(ledger.KindInvokers, p.Place.IAPAgent())}
	case access != spec.AccessPublic && len(viewers)+len(callers) > 0:
		return []ledger.Resource{on(ledger.KindInvokers, slices.Concat(viewers, callers)...)}
	default:
		return nil
	}
}

// openToViewers makes a service's grants as soon as it exists, so that they
// spread while it rolls out. A link that its viewers cannot open is not ready.
func (p *pass) openToViewers(ctx context.Context, service *ledger.Service, grants []ledger.Resource) error {
	tracked := p.rec.Resource(serviceResource(service.Ref, service.Name))
	if tracked == nil || tracked.Phase != ledger.Present {
		return nil
	}
	// A binding holds for one life of the service, and of each account in it.
	uid := tracked.UID
	for _, r := range p.rec.Resources {
		if isAccount(r) && len(grants) > 0 && slices.Contains(grants[0].Members, "serviceAccount:"+r.Name) {
			uid += "/" + r.UID
		}
	}
	for _, want := range grants {
		want.UID = uid
		if err := p.grant(ctx, want); err != nil {
			if service.State == ledger.Ready {
				service.State = ledger.Deploying
			}
			if fault.Of(err).Cause == fault.Propagation && !p.fresh(ledger.KindAccount) {
				// A viewer that does not exist is a mistake in the policy.
				return &fault.Error{Kind: fault.Refused, Message: err.Error()}
			}
			return err
		}
	}
	return nil
}

func (p *pass) removeViewers(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	live, err := p.Cloud.Services.Get(ctx, r.Ref)
	if err == nil {
		err = p.verifyMarks(ctx, r, live.Marks, live.UID)
	}
	switch missing := fault.Is(err, fault.NotFound); {
	case err == nil:
		return p.revoke(ctx, r)
	case missing && r.Kind == ledger.KindIAPViewers:
		// IAP keeps its policies apart from the service, and may answer for a
		// missing one with a refusal.
		_, err := p.revoke(ctx, r)
		err = fault.Ignore(err, fault.Refused)
		return err == nil, err
	case missing || errors.Is(err, errForeign):
		return true, nil
	default:
		return false, err
	}
}
