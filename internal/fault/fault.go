// Package fault classifies errors. An adapter classifies each error once, and the preview manager uses
// the class to decide what to do. An error that is not classified counts as Transient.
package fault

import (
	"errors"
	"slices"
	"time"
)

// Kind says what a caller should do about an error.
type Kind int

const (
	// Transient means that the caller should try again. A write may have happened, or may still happen
	// later, so read the resource before repeating the write.
	Transient Kind = iota
	// Throttled means that the call had no effect. Try again, but not before RetryAt.
	Throttled
	// Conflict means that the call had no effect, because the resource changed after it was read. Read it
	// again.
	Conflict
	// NotFound means that the resource does not exist, or that the bot is not allowed to see it.
	NotFound
	// Refused means that the call had no effect, and that a person must change something before it can
	// succeed.
	Refused
)

// Cause names a known reason for a failure or a delay. Values are stored in
// the ledger.
type Cause string

// Causes that a person must fix.
const (
	Unknown         Cause = ""
	StartupProbe    Cause = "startup-probe"
	NotListening    Cause = "not-listening"
	OutOfMemory     Cause = "out-of-memory"
	ImageMissing    Cause = "image-missing"
	ImageUnreadable Cause = "image-unreadable"
	ImageHost       Cause = "image-host"
	SecretMissing   Cause = "secret-missing"
	SecretDenied    Cause = "secret-denied"
	ActAs           Cause = "act-as"
	SizeQuota       Cause = "size-quota"
	OrgPolicy       Cause = "org-policy"
	Permission      Cause = "permission"
	InvalidSpec     Cause = "invalid-spec"
	BuildFailed     Cause = "build-failed"
	// BadSource means that a commit's source is too large, or lacks what `build` names.
	BadSource Cause = "bad-source"
	// NoBuilds means that the operator has not set builds up for the pull request.
	NoBuilds Cause = "no-builds"
	// BuildRegion means that Cloud Build does not let the project build in the region.
	BuildRegion   Cause = "build-region"
	GitHubRefuses Cause = "github-refuses"
	HookFailed    Cause = "hook-failed"
	// TemplateMissing means that the database server has no template of that name.
	TemplateMissing Cause = "template-missing"
	// DatabaseRefused means that the database server refuses the bot, or that a name is someone else's.
	DatabaseRefused Cause = "database-refused"
)

// Causes that go away with time.
const (
	WriteQuota   Cause = "write-quota"
	RegionQuota  Cause = "region-quota"
	AccountRate  Cause = "account-rate"
	AccountQuota Cause = "account-quota"
	Propagation  Cause = "propagation"
	GitHubDown   Cause = "github-down"
	Unavailable  Cause = "unavailable"
	// TemplateBusy means that someone is connected to a template, so that it cannot be cloned.
	TemplateBusy Cause = "template-busy"
	// DatabaseFull means that the database server has run out of disk, memory or connections.
	DatabaseFull Cause = "database-full"
	DatabaseDown Cause = "database-down"
)

// Retryable reports whether waiting is enough to get past the cause.
func (c Cause) Retryable() bool {
	switch c {
	case WriteQuota, RegionQuota, AccountRate, AccountQuota, Propagation, GitHubDown, Unavailable,
		TemplateBusy, DatabaseFull, DatabaseDown:
		return true
	default:
		return false
	}
}

// Error is a classified error. Its message holds no credential.
type Error struct {
	Kind    Kind
	Cause   Cause
	Message string
	// RetryAt is zero if the server did not say when to try again.
	RetryAt time.Time
}

func (e *Error) Error() string { return e.Message }

// Of returns the classification of a non-nil error.
func Of(err error) *Error {
	if classified, ok := errors.AsType[*Error](err); ok {
		return classified
	}
	return &Error{Kind: Transient, Cause: Unavailable, Message: err.Error()}
}

// Is reports whether err is an error of the given kind.
func Is(err error, kind Kind) bool {
	return err != nil && Of(err).Kind == kind
}

// Ignore returns nil if err has one of the kinds, and err otherwise.
func Ignore(err error, kinds ...Kind) error {
	if err == nil || slices.Contains(kinds, Of(err).Kind) {
		return nil
	}
	return err
}
