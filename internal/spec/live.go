package spec

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// Ref locates a cloud resource.
type Ref struct {
	Project string `json:"project,omitempty"`
	Region  string `json:"region,omitempty"`
	Name    string `json:"name"`
}

// Stamp records on a service why it was last written. It lets a lost ledger be
// rebuilt without a redeploy, and is no part of the hash.
type Stamp struct {
	// Hash is Hash of the spec that was written.
	Hash string
	// Commit is the head for which it was written.
	Commit string
	// RevisionNonce changes to force a revision. Unlike Cloud Run's own flag for that,
	// sending it twice makes one revision.
	RevisionNonce string
	// Requested means that a command overrode the config's filters.
	Requested bool
}

// Wanted is one whole write to a service.
type Wanted struct {
	Ref
	Marks Marks
	Stamp Stamp
	Spec  Service
}

// Rollout is how far Cloud Run has got with a service's newest spec.
type Rollout int

// The stages of a rollout.
const (
	Rolling Rollout = iota
	Serving
	Failed
	Deleting
)

// Metadata is the labels and annotations of a service or of its template.
type Metadata struct {
	Labels, Annotations map[string]string
}

// Live is a service as it was read from Cloud Run.
type Live struct {
	Wanted
	UID        string
	Etag       string
	Generation int64
	UpdatedAt  time.Time

	Rollout Rollout
	// Cause and Message explain a Failed rollout.
	Cause   fault.Cause
	Message string
	// ReadyRevision is empty until something has served.
	ReadyRevision   string
	CreatedRevision string

	// Altered means that the service has what no spec can say: traffic that
	// does not all go to the latest revision, no container, or no URL.
	Altered bool
	// OnService and OnTemplate are carried through an update, so that what
	// others added stays.
	OnService, OnTemplate Metadata
}

// Accepted is Cloud Run's answer to a write.
type Accepted struct {
	Operation  string
	UID        string
	Generation int64
}

// Account is a service account as it was read from IAM.
type Account struct {
	Email string
	UID   string
	Marks Marks
}
