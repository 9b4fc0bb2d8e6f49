package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/api/cloudbuild/v1"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// Builds is Cloud Build.
type Builds struct {
	builds *cloudbuild.ProjectsLocationsBuildsService
}

// NewBuilds returns the adapter.
func NewBuilds(ctx context.Context, c *Connection) (*Builds, error) {
	service, err := cloudbuild.NewService(ctx, c.rest("cloudbuild")...)
	if err != nil {
		return nil, err
	}
	return &Builds{builds: service.Projects.Locations.Builds}, nil
}

// Find returns the builds with one tag, oldest first.
func (b *Builds) Find(ctx context.Context, ref spec.Ref) ([]spec.LiveBuild, error) {
	return b.list(ctx, ref, fmt.Sprintf("tags=%q", ref.Name))
}

// Running returns an App's builds that have not ended.
func (b *Builds) Running(ctx context.Context, place spec.Place, app int64) ([]spec.LiveBuild, error) {
	return b.list(ctx, spec.Ref{Project: place.Project, Region: place.Region},
		fmt.Sprintf(`tags=%q AND (status="PENDING" OR status="QUEUED" OR status="WORKING")`, appTag(app)))
}

func (b *Builds) list(ctx context.Context, in spec.Ref, filter string) ([]spec.LiveBuild, error) {
	builds, err := allPages(ctx, func(ctx context.Context, token string) ([]*cloudbuild.Build, string, error) {
		got, err := b.builds.List(location(in)).
			ProjectId(in.Project).
			Filter(filter).
			PageSize(100).
			PageToken(token).
			Context(ctx).
			Do()
		if err != nil {
			return nil, "", err
		}
		return got.Builds, got.NextPageToken, nil
	})
	slices.SortFunc(builds, func(a, b *cloudbuild.Build) int {
		return cmp.Or(buildTime(a.CreateTime).Compare(buildTime(b.CreateTime)), cmp.Compare(a.Id, b.Id))
	})
	var lives []spec.LiveBuild
	for _, build := range builds {
		lives = append(lives, liveBuild(in, build))
	}
	return lives, err
}

// Start queues a build. It is not idempotent: a second call starts a second build.
func (b *Builds) Start(ctx context.Context, request spec.BuildRequest) (spec.LiveBuild, error) {
	op, err := call(ctx, func(ctx context.Context) (*cloudbuild.Operation, error) {
		return b.builds.Create(location(request.Ref), buildOf(request)).ProjectId(request.Project).Context(ctx).Do()
	})
	if err != nil {
		return spec.LiveBuild{}, noBuildEnv(err)
	}
	var metadata cloudbuild.BuildOperationMetadata
	if json.Unmarshal(op.Metadata, &metadata) != nil || metadata.Build == nil || metadata.Build.Id == "" {
		return spec.LiveBuild{}, classify(errors.New("the reply from Cloud Build names no build"))
	}
	return liveBuild(request.Ref, metadata.Build), nil
}

// noBuildEnv classifies the error of a create. A NotFound means that the operator's build account or bucket is
// missing.
func noBuildEnv(err error) error {
	if fault.Is(err, fault.NotFound) {
		e := fault.Of(err)
		e.Kind, e.Cause = fault.Refused, fault.NoBuilds
	}
	return err
}

// Cancel is a Conflict if the build has ended.
func (b *Builds) Cancel(ctx context.Context, build spec.LiveBuild) error {
	name := buildName(build.Ref, build.ID)
	_, err := call(ctx, func(ctx context.Context) (*cloudbuild.Build, error) {
		return b.builds.Cancel(name, &cloudbuild.CancelBuildRequest{Name: name, ProjectId: build.Project, Id: build.ID}).
			Context(ctx).
			Do()
	})
	if fault.Is(err, fault.Refused) && fault.Of(err).Cause == fault.InvalidSpec {
		fault.Of(err).Kind, fault.Of(err).Cause = fault.Conflict, fault.Unavailable
	}
	return err
}

// Get returns the build with an id.
func (b *Builds) Get(ctx context.Context, in spec.Ref, id string) (spec.LiveBuild, error) {
	build, err := call(ctx, func(ctx context.Context) (*cloudbuild.Build, error) {
		return b.builds.Get(buildName(in, id)).ProjectId(in.Project).Id(id).Context(ctx).Do()
	})
	if err != nil {
		return spec.LiveBuild{}, err
	}
	return liveBuild(in, build), nil
}

func (b *Builds) ended(ctx context.Context, in spec.Ref, id string) (bool, error) {
	build, err := b.Get(ctx, in, id)
	return err == nil && build.Progress != spec.Running, err
}

func buildName(in spec.Ref, id string) string { return location(in) + "/builds/" + id }

// buildTime is zero for a time that a build has not reached.
func buildTime(text string) time.Time {
	at, _ := time.Parse(time.RFC3339, text)
	return at
}

func liveBuild(in spec.Ref, build *cloudbuild.Build) spec.LiveBuild {
	live := spec.LiveBuild{
		Ref: spec.Ref{Project: in.Project, Region: in.Region}, ID: build.Id, Operation: buildName(in, build.Id),
		Created: buildTime(build.CreateTime), Started: buildTime(build.StartTime), Finished: buildTime(build.FinishTime),
	}
	for _, tag := range build.Tags {
		if marks := spec.MarksOfPath(tag); marks != (spec.Marks{}) {
			live.Name, live.Marks = tag, marks
		}
	}
	failure := cmp.Or(build.FailureInfo, &cloudbuild.FailureInfo{})
	broke := func(cause fault.Cause, message string) spec.LiveBuild {
		live.Progress, live.Cause, live.Message, live.Step = spec.Unsuccessful, cause, message, failedStep(build)
		return live
	}
	said := cmp.Or(failure.Detail, build.StatusDetail, "The build ended with the status "+build.Status+".")
	switch build.Status {
	case "PENDING", "QUEUED":
		live.Queued = true
	case "SUCCESS":
		if live.Digest = digestOf(build); live.Digest == "" && len(build.Images) > 0 {
			return broke(fault.BuildFailed, "The build reported no image.")
		}
		live.Progress = spec.Succeeded
	case "FAILURE":
		return broke(failureCause(failure, failedStep(build)), said)
	case "TIMEOUT":
		return broke(fault.BuildFailed, "The build took over 30 minutes.")
	case "CANCELLED":
		return broke(fault.BuildFailed, "The build was cancelled.")
	case "INTERNAL_ERROR", "EXPIRED":
		return broke(fault.Unavailable, said)
	}
	return live
}

// failureCause says whether a build failed because of the author, a secret, the operator or Google.
func failureCause(failure *cloudbuild.FailureInfo, step string) fault.Cause {
	switch cause := causeOf(failure.Detail); {
	case cause == fault.SecretDenied, cause == fault.SecretMissing:
		return cause
	case failure.Type == "PUSH_NOT_AUTHORIZED":
		return fault.NoBuilds
	case slices.Contains([]string{"LOGGING_FAILURE", "FETCH_SOURCE_FAILED", "PUSH_FAILED"}, failure.Type):
		return fault.Unavailable
	case step == prepareStep:
		return fault.Unavailable
	default:
		return fault.BuildFailed
	}
}

func failedStep(build *cloudbuild.Build) string {
	for _, step := range build.Steps {
		if step.Status == "FAILURE" || step.Status == "TIMEOUT" {
			return step.Id
		}
	}
	return ""
}

// digestOf returns the digest of the first image that a build lists.
func digestOf(build *cloudbuild.Build) string {
	if build.Results == nil || len(build.Images) == 0 {
		return ""
	}
	for _, image := range build.Results.Images {
		if image.Name == build.Images[0] {
			return image.Digest
		}
	}
	return ""
}
