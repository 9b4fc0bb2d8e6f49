package preview

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/publish"
	"github.com/previewbot/previewbot/internal/preview/sweep"
)

// GitHub is what the manager needs of GitHub. Errors are classified as package
// fault describes, and any read may lag.
type GitHub interface {
	Pulls
	Trees
	sweep.Listings
	publish.GitHub
}

// Pulls reads pull requests and their repositories.
type Pulls interface {
	Pull(ctx context.Context, at Target) (ledger.Pull, error)
	// File reads a file at a commit, or on the default branch if that is empty.
	// It is NotFound if the commit is there and the file is not, and Refused
	// with the cause InvalidSpec if the path is no file or one beyond limit.
	File(ctx context.Context, at Target, path, commit string, limit int) ([]byte, error)
	CanWrite(ctx context.Context, at Target, login string) (bool, error)
	// Locate asks, as the App, which installation covers a repository.
	Locate(ctx context.Context, repo int64) (Installation, error)
}
