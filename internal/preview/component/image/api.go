package image

import (
	"context"
	"io"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// Trees reads a commit's files.
type Trees interface {
	// BuildContext looks at a build's source without downloading it. It is Refused,
	// with the cause BadSource, if the commit lacks what the request names.
	BuildContext(ctx context.Context, at ledger.Target, request SourceRequest) (BuildContext, error)
	// Archive streams a build's source as a .tar.gz, laid out as package spec
	// describes. The request has the Dockerfile that BuildContext chose. Beyond the
	// limits of size, Archive or a read from it is Refused with the cause BadSource.
	// The stream ends with ctx.
	Archive(ctx context.Context, at ledger.Target, request SourceRequest) (io.ReadCloser, error)
}

// Registry looks images up.
type Registry interface {
	// Digest is NotFound while the image has not been pushed.
	Digest(ctx context.Context, reference string) (string, error)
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

// Store holds a build environment's sources, or its images.
type Store interface {
	List(ctx context.Context, env spec.BuildEnv) ([]spec.Ref, error)
	// Delete is NotFound once the thing is gone. Until then it may return nil for a
	// removal that it has only begun.
	Delete(ctx context.Context, ref spec.Ref) error
}

// Sources is the buckets.
type Sources interface {
	Store
	// Put replaces an object. An error from reading content is returned as it is.
	Put(ctx context.Context, ref spec.Ref, content io.Reader) (generation int64, _ error)
}

// Ledger tells a repository's own record of a shared cache.
type Ledger interface {
	Wake(ctx context.Context, key ledger.Key, note ledger.Note) error
}
