package ledger

import (
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

// Build is the making of one service's image. It outlives an attempt, so that a
// push that changes none of its inputs neither repeats nor cancels it.
type Build struct {
	// Recipe is a hash of what the config and the settings ask for.
	Recipe string `json:"recipe,omitempty"`
	// Key is a hash of the inputs, as they are in the attempt Attempt.
	Key        string `json:"key,omitempty"`
	Attempt    int    `json:"attempt,omitempty"`
	Dockerfile string `json:"dockerfile,omitempty"`
	// Method is empty in a record of format 1.
	Method BuildMethod `json:"method,omitempty"`
	// Ref and Source are set while a build may be running.
	Ref              spec.Ref `json:"ref,omitzero"`
	Source           spec.Ref `json:"source,omitzero"`
	SourceGeneration int64    `json:"sourceGeneration,omitempty"`
	// Digest is what came of those inputs.
	Digest string `json:"digest,omitempty"`
}

// BuildMethod is the tool that makes an image.
type BuildMethod string

// The build methods.
const (
	WithDockerfile BuildMethod = "dockerfile"
	WithBuildpacks BuildMethod = "buildpacks"
	// For these two, the bot writes the Dockerfile.
	AsStaticSite  BuildMethod = "static"
	ByAddingFiles BuildMethod = "files"
)

// Hooks is what a preview's job has done, and still owes.
type Hooks struct {
	// Running is the hook that is being waited for.
	Running spec.Hook `json:"running,omitempty"`
	// Counted is the token of the last run whose end the rest reflects.
	Counted string `json:"counted,omitempty"`
	SetUp   bool   `json:"setUp,omitempty"`
	// Migrated is the commit, image and databases for which migrate succeeded, in the time MigrateTook.
	Migrated    string        `json:"migrated,omitempty"`
	MigrateTook time.Duration `json:"migrateTook,omitempty"`
	// Seeded identifies the databases on which seed succeeded.
	Seeded []string `json:"seeded,omitempty"`
	// Failure holds the attempt FailedIn back.
	Failure  *Failure `json:"failure,omitempty"`
	FailedIn int      `json:"failedIn,omitempty"`
	// RetryAt is when a hook that failed is next started.
	RetryAt time.Time `json:"retryAt,omitzero"`

	// Teardown is owed at removal, whatever has become of the config by then.
	Teardown      *spec.Job `json:"teardown,omitempty"`
	TeardownTries int       `json:"teardownTries,omitempty"`
	// Left is why a teardown was given up, so that what it was to remove may
	// remain. It keeps the record from expiring.
	Left *Failure `json:"left,omitempty"`

	Unknown UnknownFields `json:",inline"`
}

// HookFailure returns what holds the head back, if a hook does.
func (p *Preview) HookFailure() *Failure {
	if p.Verdict.Reason != Deploy || p.Hooks.FailedIn != p.Attempt.Seq {
		return nil
	}
	return p.Hooks.Failure
}
