package preview

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/publish"
	"github.com/previewbot/previewbot/internal/spec"
)

// Cloud is what the manager needs of Google. Errors are classified as package
// fault describes. No call waits for an operation.
type Cloud struct {
	Services Services
	Registry Registry
	Policies Policies
	Accounts Accounts
	Logs     publish.Logs
	Builds   Builds
	Sources  Sources
	Images   Store
	Gateways Gateways
	Jobs     Jobs
}

// Services is Cloud Run.
type Services interface {
	Get(ctx context.Context, ref spec.Ref) (*spec.Live, error)
	List(ctx context.Context, project, region string) ([]*spec.Live, error)
	// Create is a Conflict if the name is taken.
	Create(ctx context.Context, want spec.Wanted) (spec.Accepted, error)
	// Update and Delete are a Conflict if the service changed since live was
	// read.
	Update(ctx context.Context, want spec.Wanted, live *spec.Live) (spec.Accepted, error)
	Delete(ctx context.Context, live *spec.Live) (spec.Accepted, error)
	// RevisionCommit returns the commit stamped on one of a service's revisions.
	RevisionCommit(ctx context.Context, ref spec.Ref, revision string) (string, error)
}

// Registry looks images up.
type Registry interface {
	// Digest is NotFound while the image has not been pushed.
	Digest(ctx context.Context, reference string) (string, error)
}

// Policies edits IAM policies.
type Policies interface {
	// Edit adds members to, and removes members from, the role that a kind of
	// grant stands for. It keeps the rest of the policy, and writes nothing if
	// nothing changes. Removing a deleted account removes what lingers of it.
	Edit(ctx context.Context, kind ledger.Kind, on spec.Ref, add, remove []string) error
	// SecretsReadBy searches an account's project for its grants.
	SecretsReadBy(ctx context.Context, account spec.Ref) ([]spec.Ref, error)
}

// Accounts is IAM's service accounts, each named by its address. A new one may
// be NotFound, and missing from the list, for minutes.
type Accounts interface {
	Get(ctx context.Context, ref spec.Ref) (spec.Account, error)
	List(ctx context.Context, project string) ([]spec.Account, error)
	// Create is a Conflict if the name is taken.
	Create(ctx context.Context, ref spec.Ref, marks spec.Marks) (spec.Account, error)
	Delete(ctx context.Context, ref spec.Ref, uid string) error
}
