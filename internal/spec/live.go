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

// Stamp records on a service why it was last written. With it, the bot can rebuild a lost ledger
// without a redeploy. The stamp is not part of the hash.
type Stamp struct {
	// Hash is Hash of the spec that was written.
	Hash string
	// Commit is the head commit that the service was written for.
	Commit string
	// RevisionNonce is changed to force a new revision. Sending the same nonce twice makes only one
	// revision, which is not true of Cloud Run's force_new_revision flag.
	RevisionNonce string
	// Requested means that a command overrode the config's filters.
	Requested bool
	// Open turns the invoker check off for a service whose guard asks visitors to sign in. It may be set
	// only while every revision that can take a request has such a guard.
	Open bool
}

// Wanted is everything that one create or update of a service sends.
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

	// Altered means that the service is in a state that a spec cannot describe. Some of its traffic does
	// not go to the latest revision, or it has no container, or it has no URL.
	Altered bool
	// OnService and OnTemplate are sent again with an update, to keep the labels and annotations that
	// other people added.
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
