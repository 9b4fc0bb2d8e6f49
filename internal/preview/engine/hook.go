package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/binding"
	"github.com/previewbot/previewbot/internal/preview/component/hook"
	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

var hooksID = plan.ID{Kind: ledger.KindJob, Name: hook.Role}

type hookHandler struct {
	*deployment
	want hook.Want
}

func (h hookHandler) apply(ctx context.Context) component.Result {
	serves := func(s ledger.Service) bool { return s.Revision != "" && s.Name != spec.GatewayRole }
	in := hook.Inputs{Serving: slices.ContainsFunc(h.rec.Services, serves), Data: h.databaseUIDs()}
	if len(h.want.Hooks) > 0 {
		in.Tasks = make(map[spec.Hook]*spec.Job, len(h.want.Hooks))
	}
	for name, planned := range h.want.Hooks {
		in.Tasks[name] = h.task(planned)
	}
	return h.hooks.Apply(ctx, h.want, in)
}

// resources is empty, because the job stays until the preview is removed.
func (hookHandler) resources() []ledger.Resource { return nil }

// task returns a hook's job with its service's image, or nil while that is not known.
func (d *deployment) task(planned config.PlannedHook) *spec.Job {
	s := d.rec.Service(planned.Service)
	// An image that CI is about to replace lacks this commit's migrations.
	if s.Image.Digest == "" || d.images.Stale(s.Image, d.rec.Pull.Fork) {
		return nil
	}
	return image.PinJob(planned.Job, &s.Images)
}

// recordTeardown keeps the head's teardown hook for the removal, once the head serves.
func (d *deployment) recordTeardown() {
	planned, wanted := d.goal.Plan.Hooks[spec.Teardown]
	if !wanted || !d.areReady(hooksID) || !servesHead(d.rec) {
		return
	}
	if teardown := d.task(planned); teardown != nil {
		d.rec.Hooks.Teardown = teardown
	}
}

// teardownNeeds reports whether the recorded teardown could not run without r.
func teardownNeeds(names plan.Names, r ledger.Resource) bool {
	job := names.Record.Hooks.Teardown
	switch {
	case job == nil:
		return false
	case r.Kind == ledger.KindImage:
		return strings.HasPrefix(job.Image, spec.ImagePath(r.Ref)+"@")
	case r.Kind == ledger.KindSecret:
		return slices.Contains(job.Secrets(), r.Name)
	case r.Kind == ledger.KindSecretReaders:
		isRead := func(secret string) bool { return names.Secret(secret) == r.Ref }
		return slices.Contains(r.Members, binding.Member(job.Account)) && slices.ContainsFunc(job.Secrets(), isRead)
	default:
		return isAccount(r) && r.Name == job.Account
	}
}
