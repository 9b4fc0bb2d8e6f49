package preview

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// Access is enforced as the last step of every pass, whatever came of the rest.
// That step needs neither GitHub, the config nor an update that succeeds.
//
// A gateway needs no enforcement. One that asks nobody to sign in sends no
// token, so it cannot open a service that has become private.

// exposureGrace is how long a service that may no longer be public is given for
// an update that is under way or is being retried. Then it is deleted.
const exposureGrace = 30 * time.Second

// accessLimits is who may open a preview now.
type accessLimits struct {
	// public means that the policy allows public previews.
	public            bool
	privateRepository bool
	viewers           []string
}

// noteVisibility takes in the sweep's listing and a read of the pull request,
// which is nil if it failed. Either is enough to make the repository private.
// Both must agree to make it public, because a read can lag.
func (p *pass) noteVisibility(read *ledger.Pull) {
	known, listed := &p.rec.Pull, p.rec.Inbox.Listed
	justListed := listed.Seq > p.rec.Handled
	private := known.Private
	if justListed {
		private = listed.Private || private && read == nil
	}
	if read != nil {
		read.Private = read.Private || private
		private, p.read = read.Private, read
	}
	if private && known.Repository != "" {
		known.Private = true
	}
}

// accessLimits reports false if nothing is known of the repository yet.
func (p *pass) accessLimits() (_ accessLimits, known bool) {
	name, private := p.rec.Pull.Repository, p.rec.Pull.Private
	if p.read != nil {
		name, private = p.read.Repository, p.read.Private
	} else if listed := p.rec.Inbox.Listed; name == "" {
		name, private = listed.Repository, listed.Private
	}
	if !p.Owners.Allow(name) {
		return accessLimits{}, name != ""
	}
	rule := p.Policy.Rule(name)
	return accessLimits{public: rule.AllowsPublic(), privateRepository: private, viewers: rule.Viewers}, true
}

// enforceAccess closes whatever is open to more people than the policy and the
// repository's visibility allow. deployErr is how the rest of the pass ended.
func (p *pass) enforceAccess(ctx context.Context, deployErr error) error {
	limits, known := p.accessLimits()
	if !known {
		return nil
	}
	retrying := deployErr != nil && !fault.Is(deployErr, fault.Refused)
	var errs []error
	for _, r := range slices.Clone(p.rec.Resources) {
		switch {
		case isService(r) && r.Role != spec.GatewayRole:
			errs = append(errs, p.closeIfExposed(ctx, r, limits, retrying))
		case r.Kind == ledger.KindInvokers || r.Kind == ledger.KindIAPViewers:
			errs = append(errs, p.revokeFormerViewers(ctx, r, limits))
		}
	}
	return errors.Join(errs...)
}

// closeIfExposed deletes a service that is public and may not be. A delete needs
// none of the permissions or inputs for which the update can fail.
func (p *pass) closeIfExposed(ctx context.Context, r ledger.Resource, limits accessLimits, retrying bool) error {
	service := p.rec.Service(r.Role)
	chosePublic := service != nil && service.Profile.ChosePublic
	mayBePublic := limits.public && (!limits.privateRepository || chosePublic)
	var live *spec.Live
	if !mayBePublic && !p.restricted[r.Ref] {
		var err error
		live, err = p.observe(ctx, r)
		if live == nil && ignoreForeign(err) == nil && r.Phase != ledger.Planned {
			p.deployIn(0) // The service has just gone, and the rest of this pass took it to be there.
		}
		if err != nil {
			return ignoreForeign(err)
		}
	}
	tracked := p.track(r)
	if live == nil || p.restricted[r.Ref] {
		tracked.ExposedSince = time.Time{}
		return nil
	}
	if tracked.ExposedSince.IsZero() {
		tracked.ExposedSince = p.Now()
	}
	deadline := tracked.ExposedSince.Add(exposureGrace)
	if (retrying || live.Rollout == spec.Rolling) && !p.reached(deadline) {
		p.deployAt(deadline)
		return nil
	}
	p.log(ctx, slog.LevelWarn, "a service may no longer be public, and was not updated", slog.String("service", r.Name))
	_, err := p.sendDelete(ctx, r, func() (spec.Accepted, error) { return p.Cloud.Services.Delete(ctx, live) })
	if err != nil || service == nil || service.Ref != r.Ref {
		return err
	}
	service.Withdrawn = true
	return p.noteServing(ctx, service, nil)
}

// revokeFormerViewers takes a role from the members that we added and that the
// policy no longer names.
func (p *pass) revokeFormerViewers(ctx context.Context, r ledger.Resource, limits accessLimits) error {
	allowed := func(member string) bool { return slices.Contains(limits.viewers, member) || p.isCaller(member) }
	removed := slices.DeleteFunc(slices.Concat(r.Members, r.Former), allowed)
	hasNewRemoval := len(slices.DeleteFunc(slices.Clone(r.Members), allowed)) > 0
	if !hasNewRemoval && len(removed) > 0 {
		p.deployAt(r.RecheckAt)
	}
	if !hasNewRemoval && (len(removed) == 0 || !p.reached(r.RecheckAt)) {
		return nil
	}
	live, err := p.Cloud.Services.Get(ctx, r.Ref)
	if err == nil {
		err = p.verifyMarks(ctx, r, live.Marks, live.UID)
	}
	if fault.Is(err, fault.NotFound) {
		// A new service starts with an empty policy, so the grant is made afresh.
		p.track(r).Former = nil
	}
	if err != nil {
		return ignoreForeign(fault.Ignore(err, fault.NotFound))
	}
	tracked := p.track(r)
	if err := p.editPolicy(ctx, tracked, nil, removed); err != nil {
		return err
	}
	tracked.Members = slices.DeleteFunc(slices.Clone(r.Members), func(member string) bool { return !allowed(member) })
	return nil
}

// isCaller reports whether a member is one as which the preview calls itself.
func (p *pass) isCaller(member string) bool {
	runsAs := func(s ledger.Service) bool { return member == "serviceAccount:"+s.Profile.Account }
	isOwnAccount := func(r ledger.Resource) bool { return isAccount(r) && member == "serviceAccount:"+r.Name }
	return member == p.Place.IAPAgent() ||
		slices.ContainsFunc(p.rec.Services, runsAs) || slices.ContainsFunc(p.rec.Resources, isOwnAccount)
}

// assumeViewerGrants tracks the grants that a service would have got before the
// ledger was lost, so that a viewer who is removed later loses access to it.
func (p *pass) assumeViewerGrants(service *ledger.Service, live *spec.Live) {
	viewers := p.Policy.Rule(p.rec.Pull.Repository).Viewers
	for _, grant := range p.viewerGrants(service, live.Spec.Access, viewers, nil) {
		p.track(grant)
	}
}
