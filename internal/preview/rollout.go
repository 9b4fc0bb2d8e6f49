package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// maxCandidates is how many names are tried for one resource.
const maxCandidates = 8

// maxNames is how many services' names a record remembers.
const maxNames = 30

// rollOut moves every service of a goal one step on, and removes what the goal
// no longer has. One service's trouble does not hold up the others.
func (p *pass) rollOut(ctx context.Context, goal *goal) error {
	granted, err := p.claimSlot(ctx)
	if err != nil {
		return err
	}
	if !granted {
		p.rec.Verdict = ledger.Verdict{Reason: ledger.AtCap, Cap: goal.rule.MaxPreviews}
		// What an earlier life of it left goes on being removed.
		p.abandonWork()
		return p.prune(ctx, func(r ledger.Resource) bool { return r.Kind == ledger.KindSlot })
	}
	if p.rec.Verdict.Reason == ledger.AtCap {
		p.rec.ActiveAt = p.Now() // Time in line is not taken from its life.
	}
	p.rec.Verdict = ledger.Verdict{}
	p.takeServices(goal)
	// Services refer to each other's URLs, so every name is settled first.
	lives, renamed := make([]*spec.Live, len(p.rec.Services)), false
	for i := range p.rec.Services {
		service := &p.rec.Services[i]
		planned := service.Ref
		if lives[i], err = p.claimName(ctx, service); err != nil {
			return err
		}
		renamed = renamed || service.Ref != planned
	}
	identity, err := p.provideAccount(ctx, goal)
	if err != nil {
		return err
	}
	// The others need not wait for the gateway's account, which can take minutes.
	var gatewayErr error
	if len(goal.plan.Routes) > 0 {
		var account ledger.Resource
		account, gatewayErr = p.claimAccount(ctx, spec.GatewayRole)
		identity = append(identity, account)
	}
	plan, problems := goal.plan, []string(nil)
	if renamed || len(identity) > 0 {
		plan, problems = p.render(&p.rec, goal)
	}
	if len(problems) > 0 {
		p.rec.Verdict = ledger.Verdict{Reason: ledger.BadConfig, Details: problems}
		return nil
	}
	wanted, held, err := p.advanceAll(ctx, plan, goal.rule, lives)
	return errors.Join(gatewayErr, err, p.pruneRest(ctx, slices.Concat(identity, wanted), held))
}

// advanceAll provides the images, runs the hooks, and then deploys. It returns
// the resources that the plan wants, and whether any service is held up.
func (p *pass) advanceAll(ctx context.Context, plan config.Plan, rule config.Rule, lives []*spec.Live) (wanted []ledger.Resource, held bool, _ error) {
	var errs []error
	pinned := make([]*spec.Service, len(plan.Services))
	for i, planned := range plan.Services {
		service, live := &p.rec.Services[i], lives[i]
		if live != nil && live.Rollout == spec.Rolling {
			p.await(serviceResource(service.Ref, service.Name), live.UpdatedAt)
		}
		var err error
		pinned[i], err = p.provideImages(ctx, service, planned, live)
		errs = append(errs, err)
	}
	jobs := p.hookJobs(plan)
	open, err := p.runHooks(ctx, jobs)
	errs = append(errs, err)

	for i, planned := range plan.Services {
		service, live := &p.rec.Services[i], lives[i]
		// A new gateway runs none of the commit's code, so no hook holds it back.
		// One that exists keeps its routes to what still serves.
		isGateway := planned.Name == spec.GatewayRole
		if pinned[i] != nil && (open || isGateway && live == nil) && p.exists(planned.Spec.Account) {
			errs = append(errs, p.advance(ctx, service, *pinned[i], live))
		}
		grants := p.viewerGrants(service, planned.Spec.Access, rule.Viewers, slices.DeleteFunc(callers(plan, planned.Name), func(member string) bool {
			return !p.exists(strings.TrimPrefix(member, "serviceAccount:"))
		}))
		errs = append(errs, p.openToViewers(ctx, service, grants))
		p.describe(service, plan, i, rule, live)
		if isGateway {
			errs = append(errs, p.verifyGateway(ctx, planned))
		}
		wanted = append(append(wanted, serviceResource(service.Ref, service.Name)), grants...)
		if planned.Build != nil {
			build, source := buildResources(service)
			wanted = append(wanted, build, source, p.imageResource(&p.rec, service.Name))
		}
	}
	if teardown := jobs[spec.Teardown]; open && teardown != nil && p.servesHead() {
		p.rec.Hooks.Teardown = teardown
	}
	return wanted, !open || slices.Contains(pinned, nil), errors.Join(errs...)
}

// describe records what a report needs to know of a service. Until Cloud Run has
// taken the head's spec, who can open it is as it was.
func (p *pass) describe(service *ledger.Service, plan config.Plan, i int, rule config.Rule, live *spec.Live) {
	before, planned := service.Profile, plan.Services[i]
	service.Profile, service.Route = profile(planned.Spec, rule), routeTo(plan, planned.Name)
	service.Profile.ChosePublic = planned.Spec.Access == spec.AccessPublic && p.rec.Pull.Private
	if live != nil && live.Spec.Access == spec.AccessPublic && !service.Accepted && service.State != ledger.Ready {
		service.Profile.Access = spec.AccessPublic
		service.Profile.ChosePublic = service.Profile.ChosePublic || before.ChosePublic
	}
	for _, hook := range plan.Hooks {
		service.Profile.RunsHooks = service.Profile.RunsHooks || hook.Service == planned.Name
	}
}

// pruneRest removes what neither the plan wants, nor an earlier revision or the
// recorded teardown may need. While the head is held up by an image or a hook,
// the previous commit keeps even the services that the head drops.
func (p *pass) pruneRest(ctx context.Context, wanted []ledger.Resource, held bool) error {
	replaced := p.servesHead() && !slices.ContainsFunc(p.rec.Services, func(s ledger.Service) bool { return s.State != ledger.Ready })
	keep := func(r ledger.Resource) bool {
		switch {
		case r.Kind == ledger.KindSlot || isJob(r) || slices.ContainsFunc(wanted, r.Same) || p.teardownNeeds(r):
			return true
		case r.Kind == ledger.KindService || r.Kind == ledger.KindInvokers:
			return held && p.rec.Service(r.Role) == nil
		default:
			return !replaced && (isAccount(r) || r.Kind == ledger.KindSecretReaders || r.Kind == ledger.KindImage)
		}
	}
	unclaimed := func(r ledger.Resource) bool { return keep(r) && !slices.ContainsFunc(wanted, r.Same) }
	return errors.Join(p.watchServices(ctx, unclaimed), p.lookAtAccounts(ctx, unclaimed), p.prune(ctx, keep))
}

// callers returns the members as which other services call one.
func callers(plan config.Plan, name string) (members []string) {
	for i := range plan.Services {
		if caller := &plan.Services[i]; slices.Contains(caller.Refers, name) {
			members = append(members, "serviceAccount:"+caller.Spec.Account)
		}
	}
	slices.Sort(members)
	return slices.Compact(members)
}

// takeServices makes the record's services those of the goal, in its order.
func (p *pass) takeServices(goal *goal) {
	services := make([]ledger.Service, len(goal.plan.Services))
	for i, planned := range goal.plan.Services {
		service := &services[i]
		if known := p.rec.Service(planned.Name); known != nil {
			*service = *known
		}
		service.Name, service.Ref = planned.Name, p.currentName(&p.rec, planned.Name)
		if attempt := p.rec.Attempt; service.Attempt != attempt.Seq {
			service.Attempt, service.State, service.Failure = attempt.Seq, ledger.Deploying, nil
			service.Image, service.Accepted = p.nextImage(service.Image, planned.Spec.Image, planned.MovingTag), false
			service.Sidecars = nil
			endRetries(service)
			if attempt.RequestID != "" {
				service.RevisionNonce = attempt.RequestID
			}
		}
	}
	p.rec.Services = services
}

// claimName reads a service, moving on to another name for as long as the one
// that it has is someone else's. It returns nil if the name is free.
func (p *pass) claimName(ctx context.Context, service *ledger.Service) (*spec.Live, error) {
	subject := p.subject(&p.rec, service.Name)
	var taken []string
	for n := 0; n < maxCandidates; {
		if !slices.Contains(taken, service.Ref.Name) && !p.namedEarlier(service) {
			live, err := p.observe(ctx, serviceResource(service.Ref, service.Name))
			if live != nil && live.Marks.Service != service.Name && p.rec.Service(live.Marks.Service) != nil {
				// Two of our own services came to one name. The other keeps it.
				p.track(serviceResource(service.Ref, "")).Role, err = live.Marks.Service, errForeign
			}
			if err == nil {
				err = p.reserveName(ctx, service.Ref, service.Name, live != nil)
			}
			if err == nil {
				service.URL = p.url(&p.rec, service.Name, service.Ref.Name)
				service.Renamed = live != nil && p.hashed(subject, service.Ref.Name)
				return live, p.noteServing(ctx, service, live)
			}
			if !errors.Is(err, errForeign) {
				return nil, err
			}
			taken = append(taken, service.Ref.Name)
		}
		name, _ := p.Name(subject, n)
		service.Ref = p.serviceRef(name)
		n++
	}
	message := fmt.Sprintf("every name for %s is someone else's: %s", service.Name, strings.Join(taken, ", "))
	return nil, &fault.Error{Kind: fault.Refused, Message: message}
}

// reserveName keeps a name for this pull request, also while it has no service.
// The name is errForeign if another pull request has reserved it, unless our
// service exists under it all the same.
func (p *pass) reserveName(ctx context.Context, ref spec.Ref, role string, exists bool) error {
	name := ledger.ServiceName{Role: role, Ref: ref}
	if slices.Contains(p.rec.Names, name) {
		return nil
	}
	reserved, err := p.Ledger.ReserveName(ctx, ref, p.at.Key, exists)
	if err != nil {
		return err
	}
	if !reserved {
		p.drop(serviceResource(ref, role))
		return errForeign
	}
	others := slices.DeleteFunc(slices.Clone(p.rec.Names), func(n ledger.ServiceName) bool { return n.Role == role })
	p.rec.Names = append(others[max(0, len(others)+1-maxNames):], name)
	return nil
}

// namedEarlier reports whether a service before this one has come to its name.
func (p *pass) namedEarlier(service *ledger.Service) bool {
	first := slices.IndexFunc(p.rec.Services, func(s ledger.Service) bool { return s.Ref == service.Ref })
	return p.rec.Services[first].Name != service.Name
}

// hashed reports whether name is a fallback for one that was too long or taken,
// as opposed to what the template gives now or gave earlier.
func (p *pass) hashed(subject Subject, name string) bool {
	for n := range maxCandidates {
		if candidate, hashed := p.Name(subject, n); candidate == name {
			return hashed
		}
	}
	return false
}

func profile(s spec.Service, rule config.Rule) ledger.Profile {
	for _, sidecar := range s.Sidecars {
		s.MilliCPU, s.MemoryBytes = s.MilliCPU+sidecar.MilliCPU, s.MemoryBytes+sidecar.MemoryBytes
	}
	return ledger.Profile{
		Access: s.Access, Ingress: s.Ingress, HasViewers: len(rule.Viewers) > 0, Account: s.Account, Port: s.Port,
		MilliCPU: s.MilliCPU, MemoryBytes: s.MemoryBytes, MinInstances: s.MinInstances, CPUIdle: s.CPUIdle,
	}
}
