package preview

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// Starting one build on Cloud Build, and following it to its end.

// buildShowsWithin is how long a build whose start had an unknown outcome is
// looked for. Cloud Build has no request id, so only then is it started again.
const buildShowsWithin = 2 * time.Minute

// maxBuildRetries bounds the paid builds after faults of Cloud Build's own.
const maxBuildRetries = 5

// findBuilds reads a tracked build by its id. If the reply with the id was lost,
// findBuilds searches by the build's tag.
func (p *pass) findBuilds(ctx context.Context, tracked ledger.Resource) ([]spec.LiveBuild, error) {
	if tracked.Phase != ledger.Present || tracked.UID == "" {
		return p.Cloud.Builds.Find(ctx, tracked.Ref)
	}
	live, err := p.Cloud.Builds.Get(ctx, tracked.Ref, tracked.UID)
	if err != nil {
		return nil, fault.Ignore(err, fault.NotFound)
	}
	return []spec.LiveBuild{live}, nil
}

func (p *pass) followBuild(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	if service.State != ledger.Queued {
		service.State = ledger.Building
	}
	resource, _ := buildResources(service)
	tracked := p.rec.Resource(resource)
	if tracked == nil || tracked.Phase == ledger.Planned && !tracked.Sending {
		return p.startBuild(ctx, service, recipe)
	}
	builds, err := p.findBuilds(ctx, *tracked)
	switch waited := p.Now().Sub(tracked.WrittenAt); {
	case err != nil:
		return err
	case len(builds) == 0 && waited >= buildShowsWithin:
		return p.startBuild(ctx, service, recipe)
	case len(builds) == 0:
		p.deployIn(schedule.PollInterval(waited, 15*time.Second))
		return nil
	}
	live := builds[0]
	tracked.Phase, tracked.UID, tracked.Operation, tracked.Sending = ledger.Present, live.ID, "", false
	if live.Progress == spec.Running {
		p.awaitBuild(service, tracked, live)
		return nil
	}
	return p.finishBuild(ctx, service, live)
}

// awaitBuild schedules the next look at a build that has not ended. The driver
// watches only for the end, so a queued build is polled until it starts.
func (p *pass) awaitBuild(service *ledger.Service, tracked *ledger.Resource, live spec.LiveBuild) {
	service.State, tracked.Operation = ledger.Building, live.Operation
	p.await(*tracked, tracked.WrittenAt)
	if live.Queued {
		service.State = ledger.Queued
		p.deployIn(schedule.PollInterval(p.Now().Sub(tracked.WrittenAt), 30*time.Second))
	}
}

// finishBuild records the outcome of a build that has ended.
func (p *pass) finishBuild(ctx context.Context, service *ledger.Service, live spec.LiveBuild) error {
	service.State = ledger.Building
	build := &service.Build
	// Any fork's build can move a tag of the forks' repository.
	if live.Progress == spec.Succeeded && live.Digest == "" && !p.rec.Pull.Fork {
		var err error
		live.Digest, err = p.Cloud.Registry.Digest(ctx, service.Image.Reference+":"+build.Key)
		if fault.Is(err, fault.NotFound) {
			live.Progress, live.Cause, live.Message = spec.Unsuccessful, fault.Unavailable, "The registry lacks the built image."
		} else if err != nil {
			return err
		}
	}
	if live.Progress == spec.Succeeded && live.Digest == "" {
		live.Progress, live.Cause, live.Message = spec.Unsuccessful, fault.BuildFailed, "The build reported no image."
	}
	failure := ledger.Failure{
		Cause: live.Cause, Message: live.Message, Build: live.ID, BuildRegion: build.Ref.Region, Step: report.Excerpt(live.Step),
	}
	build.Ref, build.Source, build.SourceGeneration = spec.Ref{}, spec.Ref{}, 0
	switch {
	case live.Progress == spec.Succeeded:
		build.Digest = live.Digest
		p.track(p.imageResource(&p.rec, service.Name)).Phase = ledger.Present
		p.timePhase(&p.rec.Attempt.Timing.Queue, live.Created, live.Started)
		p.timePhase(&p.rec.Attempt.Timing.Build, live.Started, live.Finished)
	case live.Cause.Retryable() && service.Retries < maxBuildRetries:
		service.RetryAt = time.Time{}
		return p.retryLater(service, live.Cause, live.Message)
	case live.Cause.Retryable():
		failure.Cause = fault.BuildFailed
		p.fail(service, failure)
	default:
		p.fail(service, failure)
	}
	return nil
}

func (p *pass) startBuild(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	service.State = ledger.Building
	if service.RetryAt.After(p.Now()) {
		return p.retryLater(service, fault.Unavailable, "a build is to be tried again")
	}
	build, buildEnv, marks := &service.Build, p.buildEnv(p.rec.Pull), p.owner(p.at.Key).Mark(service.Name)
	recipe.Dockerfile = build.Dockerfile
	if build.SourceGeneration == 0 {
		// Each upload has a name of its own, so that a late one replaces nothing.
		id := strconv.FormatInt(p.Now().UnixMicro(), 36)
		build.Ref, build.Source = buildEnv.Build(marks, id), buildEnv.Source(marks, id)
		if err := p.upload(ctx, service, recipe); err != nil {
			return err
		}
	}
	cache, err := p.useSharedCache(ctx, service.Name)
	if err != nil {
		return err
	}
	resource, _ := buildResources(service)
	p.track(p.imageResource(&p.rec, service.Name))
	// From here the build's id is unknown until a reply or a search gives one.
	tracked := p.track(resource)
	tracked.Phase, tracked.UID, tracked.Sending = ledger.Planned, "", true
	if _, err := p.intend(ctx, resource); err != nil {
		tracked.Sending = false
		return err
	}
	live, err := p.Cloud.Builds.Start(ctx, spec.BuildRequest{
		Ref: build.Ref, Marks: marks, Account: buildEnv.Account, Build: recipe,
		Source: build.Source, SourceGeneration: build.SourceGeneration,
		Image: service.Image.Reference, Tag: build.Key, SharedCache: cache,
	})
	tracked.Sending = fault.Is(err, fault.Transient)
	if err != nil {
		return err
	}
	tracked.Phase, tracked.UID = ledger.Present, live.ID
	p.log(ctx, slog.LevelInfo, "build started", slog.String("service", service.Name), slog.String("build", live.ID))
	p.awaitBuild(service, tracked, live)
	return nil
}

// upload streams the source through this process, so that no GitHub token or
// link reaches a build.
func (p *pass) upload(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	began := p.Now()
	_, source := buildResources(service)
	tracked, err := p.intend(ctx, source)
	if err != nil {
		return err
	}
	archive, err := p.GitHub.Archive(ctx, p.at, p.sourceRequest(recipe))
	if err != nil {
		return p.fromGitHub(err)
	}
	defer func() { _ = archive.Close() }()
	if err := p.lease.Check(); err != nil {
		return err
	}
	if service.Build.SourceGeneration, err = p.Cloud.Sources.Put(ctx, source.Ref, archive); err != nil {
		return err
	}
	tracked.Phase = ledger.Present
	p.timePhase(&p.rec.Attempt.Timing.Source, began, p.Now())
	return nil
}
