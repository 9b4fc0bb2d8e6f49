package preview

import (
	"context"
	"errors"
	"slices"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func isService(r ledger.Resource) bool { return r.Kind == ledger.KindService }

// leaveRunning keeps the record true of a preview that is not to be changed.
func (p *pass) leaveRunning(ctx context.Context) error {
	keep := func(r ledger.Resource) bool { return r.Kind != ledger.KindBuild && r.Kind != ledger.KindSource }
	errs := []error{p.watchServices(ctx, keep)}
	if !slices.ContainsFunc(p.rec.Resources, isService) {
		return errors.Join(append(errs, p.tearDown(ctx))...)
	}
	p.abandonWork()
	if slices.ContainsFunc(p.rec.Resources, isJob) {
		job, live, err := p.claimJob(ctx)
		p.awaitJob(job, live)
		errs = append(errs, err)
	}
	_, err := p.claimSlot(ctx)
	return errors.Join(append(errs, err, p.lookAtAccounts(ctx, keep), p.prune(ctx, keep))...)
}

// abandonWork forgets the builds and retries of a head that is not to be deployed.
func (p *pass) abandonWork() {
	for i := range p.rec.Services {
		endRetries(&p.rec.Services[i])
		p.rec.Services[i].Build = ledger.Build{}
	}
}

// watchServices reads services that nothing is being deployed to.
func (p *pass) watchServices(ctx context.Context, which func(ledger.Resource) bool) error {
	var errs []error
	for _, r := range slices.Clone(p.rec.Resources) {
		if isService(r) && which(r) {
			errs = append(errs, ignoreForeign(p.watchService(ctx, r)))
		}
	}
	return errors.Join(errs...)
}

func (p *pass) watchService(ctx context.Context, r ledger.Resource) error {
	live, err := p.observe(ctx, r)
	if ignoreForeign(err) != nil {
		return err
	}
	service := p.rec.Service(r.Role)
	if service == nil && live != nil {
		// The sweep found it, or the head has dropped it.
		service = &ledger.Service{Name: r.Role, Ref: r.Ref, URL: p.url(&p.rec, r.Role, r.Name), Profile: profile(live.Spec, config.Rule{})}
		if r.Adopted && p.rec.Verdict.Reason != ledger.Deploy {
			p.assumeViewerGrants(service, live)
		}
		if p.rec.Verdict.Reason != ledger.Deploy {
			p.rec.Services = append(p.rec.Services, *service)
			service = p.rec.Service(r.Role)
		}
	}
	switch {
	case live == nil:
		p.drop(r)
	case live.Rollout == spec.Rolling || live.Rollout == spec.Deleting:
		p.await(r, live.UpdatedAt)
	}
	if service == nil || service.Ref != r.Ref {
		return nil
	}
	return p.noteServing(ctx, service, live)
}
