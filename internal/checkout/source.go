// Package checkout assembles what a build gets: the files that
// `git clone --recurse-submodules` with Git LFS has in the build's context, and
// the Dockerfile.
//
// The commit's tree listing alone decides which paths exist. GitHub's tarball is
// only the cheap way to get most of their contents. Contents are streamed, and
// nothing is written to disk. What can never be fetched is Refused with the cause
// BadSource, and the error names the path.
package checkout

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/preview/component/image"
)

// Remote is one repository on GitHub. Its NotFound and Refused errors are permanent.
type Remote interface {
	// URL is the repository's web address, whose path is /OWNER/NAME.
	URL() url.URL
	// Tree lists a tree, or the root of a commit.
	Tree(ctx context.Context, id string, recursive bool) (Listing, error)
	Blob(ctx context.Context, id string) (io.ReadCloser, error)
	// Tarball is what `git archive` makes of a commit, beneath one top folder.
	// The size is -1 if it is not known.
	Tarball(ctx context.Context, commit string) (_ io.ReadCloser, size int64, _ error)
	// LFSObjects returns a way to download each object, in the same order.
	LFSObjects(ctx context.Context, pointers []Pointer) ([]Opener, error)
	// Submodule finds a repository on the same GitHub by its OWNER/NAME.
	Submodule(ctx context.Context, name string) (Remote, error)
}

// Opener starts a download.
type Opener func(context.Context) (io.ReadCloser, error)

// Listing is a tree's entries in git's order, each folder before its own entries.
type Listing struct {
	Tree      []Entry
	Truncated bool
}

// Entry is one line of a Listing.
type Entry struct {
	Path, Mode, SHA string
	Size            int64
}

// timeout bounds Describe, and Archive with the reading of its result.
const timeout = 5 * time.Minute

// limits apply to the whole source, with its submodules and Git LFS files.
type limits struct {
	// downloaded and unpacked count the whole of each tarball, since GitHub
	// archives nothing less than a repository.
	downloaded, unpacked budget
	// reads counts the files and folders that take a call each. It stays under
	// GitHub's limit of 900 calls a minute to one endpoint.
	reads               budget
	entries, submodules budget
	// text counts the bytes of git's own files, which are held in memory.
	text budget
}

func newLimits() limits {
	return limits{
		downloaded: budget{limit: 1 << 30, unit: 1 << 20, what: "MiB compressed"},
		unpacked:   budget{limit: 2 << 30, unit: 1 << 20, what: "MiB unpacked"},
		reads:      budget{limit: 800, unit: 1, what: "files and folders that GitHub must be asked for one by one"},
		entries:    budget{limit: 200_000, unit: 1, what: "files and folders"},
		submodules: budget{limit: 50, unit: 1, what: "submodules"},
		text:       budget{limit: 1 << 20, unit: 1 << 20, what: "MiB of .gitattributes, .gitmodules and .lfsconfig"},
	}
}

// budget is not safe for concurrent use.
type budget struct {
	used, limit, unit int64
	what              string
}

func (b *budget) check(amount int64) error {
	if amount > b.limit-b.used {
		return badSource("the repository is too large to build: the limit is %d %s", b.limit/b.unit, b.what)
	}
	return nil
}

func (b *budget) spend(amount int64) error {
	if err := b.check(amount); err != nil {
		return err
	}
	b.used += amount
	return nil
}

// metered is a reader that fails once its budget is spent.
type metered struct {
	io.Reader
	budget *budget
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if over := m.budget.spend(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

// checkout is one commit, whose folders are listed as they are needed.
type checkout struct {
	request image.SourceRequest
	limits  limits
	base    *repository
}

func newCheckout(remote Remote, request image.SourceRequest) *checkout {
	base := &repository{Remote: remote}
	base.root = &node{path: ".", mode: modeFolder, id: request.Commit, repo: base}
	return &checkout{request: request, limits: newLimits(), base: base}
}

// Describe chooses the Dockerfile and works out the source's fingerprint. It
// opens every submodule that the build needs, so the policy is checked even if
// an image is reused.
func Describe(ctx context.Context, remote Remote, request image.SourceRequest) (image.BuildContext, error) {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	chosen, err := newCheckout(remote, request).choose(ctx)
	if err != nil {
		return image.BuildContext{}, reason(ctx, err)
	}
	return image.BuildContext{Fingerprint: chosen.fingerprint(), Dockerfile: chosen.dockerfileName}, nil
}

// Archive streams the source as a .tar.gz. The stream is a whole archive only if
// every file was fetched.
func Archive(ctx context.Context, remote Remote, request image.SourceRequest) (io.ReadCloser, error) {
	return newCheckout(remote, request).archive(ctx)
}

func withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	slow := badSource("the repository's files took over %.0f minutes to download", timeout.Minutes())
	return context.WithTimeoutCause(ctx, timeout, slow)
}

// reason returns why ctx ended, if it has, and otherwise err.
func reason(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func badSource(format string, args ...any) error {
	return &fault.Error{Kind: fault.Refused, Cause: fault.BadSource, Message: fmt.Sprintf(format, args...)}
}

func isBadSource(err error) bool { return err != nil && fault.Of(err).Cause == fault.BadSource }

// isDenied reports whether an error from a Remote is permanent.
func isDenied(err error) bool {
	return !isBadSource(err) && (fault.Is(err, fault.NotFound) || fault.Is(err, fault.Refused))
}
