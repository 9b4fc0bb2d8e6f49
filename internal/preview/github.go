package preview

import (
	"context"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

// GitHub is what the manager needs of GitHub. Errors are classified as package
// fault describes, and any read may lag.
type GitHub interface {
	Pulls
	Listings
	Trees
	Comments
	Checks
	Deployments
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

// Listings are what the sweep reads. Each returns every page, or an error.
type Listings interface {
	Installations(ctx context.Context) ([]Installation, error)
	Repositories(ctx context.Context, installation int64) ([]Repository, error)
	// OpenPulls is NotFound if GitHub refuses to list this one repository.
	OpenPulls(ctx context.Context, repo Target) ([]ledger.Pull, error)
	// QueuedCommits returns the heads of the merge queues' groups.
	QueuedCommits(ctx context.Context, repo Target) ([]string, error)
	// RecentComments returns the comments written or edited since a time, oldest first.
	RecentComments(ctx context.Context, repo Target, since time.Time) ([]RecentComment, error)
}

// Comments keeps the App's comment.
type Comments interface {
	// OwnComments returns the comments that the App itself wrote, oldest first.
	OwnComments(ctx context.Context, at Target) ([]report.Posted, error)
	CreateComment(ctx context.Context, at Target, body string) (id int64, _ error)
	EditComment(ctx context.Context, at Target, id int64, body string) error
	DeleteComment(ctx context.Context, at Target, id int64) error
	React(ctx context.Context, at Target, reaction ledger.Reaction) error
}

// Checks keeps the Preview check.
type Checks interface {
	// Checks returns the runs on a commit, newest first. They include those of other pull requests.
	Checks(ctx context.Context, at Target, commit string) ([]CheckRun, error)
	// PutCheck creates a run if its id is 0. A completed run stays completed.
	PutCheck(ctx context.Context, at Target, run CheckRun) (id int64, _ error)
}

// Deployments keeps a pull request's GitHub deployments.
type Deployments interface {
	// Deployments returns those that are not inactive, oldest first.
	Deployments(ctx context.Context, at Target) ([]ledger.Deployment, error)
	CreateDeployment(ctx context.Context, at Target, commit string) (id int64, _ error)
	// SetDeployment makes one live at link, or inactive if that is empty.
	SetDeployment(ctx context.Context, at Target, id int64, link string) error
}
