package ledger

import (
	"slices"
	"time"
)

// UnverifiedLife is how long GitHub is asked about the pull request of an unverified record.
const UnverifiedLife = time.Hour

// AccountHiddenFor is how long a new service account may read as missing.
const AccountHiddenFor = 5 * time.Minute

// ProvesOwnership reports whether only the bot can have put marks on the resource.
// The marks of an image or a source are only its name, which any build can choose.
func (r Resource) ProvesOwnership() bool {
	return slices.Contains([]Kind{KindService, KindJob, KindAccount, KindSecret, KindDatabase}, r.Kind)
}

// Unverified reports whether no read, event or resource has shown that the
// record's pull request exists.
func (r *Record) Unverified() bool {
	hasEvent := r.Inbox.Announced != nil || len(r.Inbox.Commands) > 0
	return r.Attempt.Seq == 0 && !hasEvent && !slices.ContainsFunc(r.Resources, Resource.ProvesOwnership)
}
