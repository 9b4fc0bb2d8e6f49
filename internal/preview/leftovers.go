package preview

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// Finding and removing what builds leave: running builds, sources and images.

func (p *pass) removeBuild(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	if r.Phase == ledger.Planned && !r.Sending && !r.Adopted {
		return true, nil // It was refused, or never sent.
	}
	builds, err := p.findBuilds(ctx, r)
	if err != nil {
		return false, err
	}
	waited := p.Now().Sub(r.WrittenAt)
	gone = len(builds) > 0 || waited >= buildShowsWithin
	for _, build := range builds {
		if build.Progress != spec.Running {
			continue
		}
		gone = false
		if err := p.save(ctx); err != nil {
			return false, err
		}
		if err := fault.Ignore(p.Cloud.Builds.Cancel(ctx, build), fault.Conflict); err != nil {
			return false, err
		}
		p.track(r).Operation, waited = build.Operation, 0
		p.log(ctx, slog.LevelInfo, "build cancelled", slog.String("build", build.ID))
	}
	if !gone {
		p.deployIn(schedule.PollInterval(waited, 15*time.Second))
	}
	return gone, nil
}

func (p *pass) removeSource(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	return p.removeStored(ctx, p.Cloud.Sources, r)
}

func (p *pass) removeImage(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	return p.removeStored(ctx, p.Cloud.Images, r)
}

// removeStored needs no read first: the marks are in the name.
func (p *pass) removeStored(ctx context.Context, store Store, r ledger.Resource) (gone bool, _ error) {
	if err := p.save(ctx); err != nil {
		return false, err
	}
	err := store.Delete(ctx, r.Ref)
	if tracked := p.track(r); err == nil {
		if tracked.Phase != ledger.Deleting {
			tracked.Phase, tracked.WrittenAt = ledger.Deleting, p.Now()
		}
		p.deployIn(schedule.PollInterval(p.Now().Sub(tracked.WrittenAt), time.Minute))
	}
	// What we were refused leave to make, we may be refused leave to remove.
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.Refused) && r.Phase == ledger.Planned && !r.Adopted {
		return true, nil
	}
	return false, err
}

func (m *Manager) listBuilds(ctx context.Context) (found []component.Marked, _ error) {
	if len(m.BuildEnvs()) == 0 {
		return nil, nil
	}
	builds, err := m.Cloud.Builds.Running(ctx, m.BuildEnvOf("").BuildPlace(), m.App)
	for _, build := range builds {
		found = append(found, component.Marked{Resource: ledger.Resource{Kind: ledger.KindBuild, Ref: build.Ref, Role: build.Marks.Service}, Marks: build.Marks})
	}
	return found, err
}

func (m *Manager) listSources(ctx context.Context) ([]component.Marked, error) {
	return m.listStored(ctx, m.Cloud.Sources, ledger.KindSource)
}

func (m *Manager) listImages(ctx context.Context) ([]component.Marked, error) {
	return m.listStored(ctx, m.Cloud.Images, ledger.KindImage)
}

func (m *Manager) listStored(ctx context.Context, store Store, kind ledger.Kind) (found []component.Marked, _ error) {
	var errs []error
	for _, buildEnv := range m.BuildEnvs() {
		refs, err := store.List(ctx, buildEnv)
		errs = append(errs, fault.Ignore(err, fault.NotFound))
		for _, ref := range refs {
			_, path, _ := strings.Cut(ref.Name, "/")
			if marks := spec.MarksOfPath(path); marks.Version <= spec.MarksVersion {
				found = append(found, component.Marked{Resource: ledger.Resource{Kind: kind, Ref: ref, Role: marks.Service}, Marks: marks})
			}
		}
	}
	return found, errors.Join(errs...)
}
