package preview

import (
	"context"
	"io"

	"github.com/previewbot/previewbot/internal/spec"
)

// Trees reads a commit's files.
type Trees interface {
	// ChangedFiles returns every path that a pull request touches, a renamed
	// file under both names. It is not complete if GitHub cut the list short.
	ChangedFiles(ctx context.Context, at Target) (paths []string, complete bool, _ error)
	// BuildContext looks at a build's source without downloading it. It is Refused,
	// with the cause BadSource, if the commit lacks what the request names.
	BuildContext(ctx context.Context, at Target, request SourceRequest) (BuildContext, error)
	// Archive streams a build's source as a .tar.gz, laid out as package spec
	// describes. The request has the Dockerfile that BuildContext chose. Beyond the
	// limits of size, Archive or a read from it is Refused with the cause BadSource.
	// The stream ends with ctx.
	Archive(ctx context.Context, at Target, request SourceRequest) (io.ReadCloser, error)
}

// Builds is Cloud Build. The ledger names a build by its tag, because the id is
// not known until a reply that may be lost.
type Builds interface {
	// Get returns the build with an id, in the project and region of ref.
	Get(ctx context.Context, ref spec.Ref, id string) (spec.LiveBuild, error)
	// Find returns the builds with one tag, oldest first.
	Find(ctx context.Context, ref spec.Ref) ([]spec.LiveBuild, error)
	// Running returns an App's builds that have not ended.
	Running(ctx context.Context, place spec.Place, app int64) ([]spec.LiveBuild, error)
	Start(ctx context.Context, request spec.BuildRequest) (spec.LiveBuild, error)
	// Cancel is a Conflict if the build has ended.
	Cancel(ctx context.Context, build spec.LiveBuild) error
}

// Store holds a build environment's sources, or its images. Each ref is as the build environment
// names it.
type Store interface {
	List(ctx context.Context, buildEnv spec.BuildEnv) ([]spec.Ref, error)
	// Delete is NotFound once it is gone, and until then may return nil for a
	// removal that it has only begun.
	Delete(ctx context.Context, ref spec.Ref) error
}

// Sources is the buckets.
type Sources interface {
	Store
	// Put replaces an object. An error from reading content is returned as it is.
	Put(ctx context.Context, ref spec.Ref, content io.Reader) (generation int64, _ error)
}

// Jobs is Cloud Run's jobs.
type Jobs interface {
	Get(ctx context.Context, ref spec.Ref) (*spec.LiveJob, error)
	// List leaves out what only an execution can tell.
	List(ctx context.Context, project, region string) ([]*spec.LiveJob, error)
	// Start creates the job, or replaces it if live is not nil, and by that same
	// write starts one execution. It is a Conflict if the job is not as live was
	// read, so of two writes based on one read, only one starts anything. The
	// operation ends with the execution.
	Start(ctx context.Context, want spec.WantedJob, live *spec.LiveJob) (spec.Accepted, error)
	Delete(ctx context.Context, live *spec.LiveJob) (spec.Accepted, error)
}
