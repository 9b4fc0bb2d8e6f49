// Package binding manages the members that we add to IAM policies: a service's
// invokers, its viewers behind IAP, and the readers of a secret.
//
// A policy has no marks for the sweep to find. An edit that changes nothing also
// does not move the policy's etag, so it does not stop an earlier edit from landing
// late. After an edit of unknown outcome, the policy is therefore edited once more
// when that edit can no longer land.
package binding

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// API edits IAM policies.
type API interface {
	// Edit adds members to, and removes members from, the role that a kind of
	// binding stands for. It keeps the rest of the policy, and writes nothing if
	// nothing changes. Removing a deleted account removes what lingers of it.
	Edit(ctx context.Context, kind ledger.Kind, on spec.Ref, add, remove []string) error
	// SecretsReadBy searches an account's project for the account's bindings.
	SecretsReadBy(ctx context.Context, account spec.Ref) ([]spec.Ref, error)
}

// Services reads the service that a policy belongs to, for its marks.
type Services interface {
	Get(ctx context.Context, ref spec.Ref) (*spec.Live, error)
}

// Component manages one preview's bindings.
type Component struct {
	component.Env
	API      API
	Services Services
	// LateEdits is until when an edit to a binding that was dropped could still land.
	LateEdits *time.Time
}

// Want asks that a role on one service or secret has these members from us.
type Want struct {
	// Binding has the kind, the service or secret, and the members.
	Binding ledger.Resource
}

// Kind implements component.Want.
func (w Want) Kind() ledger.Kind { return w.Binding.Kind }

// Member returns the IAM member for a service account's address.
func Member(email string) string { return "serviceAccount:" + email }

// SecretReader returns the binding that lets an account read a secret.
func SecretReader(secret spec.Ref, email string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindSecretReaders, Ref: secret, Members: []string{Member(email)}}
}

// Apply gives the role to the wanted members, and takes it from those that we added
// before. uid identifies the current life of the service and of the accounts, because
// a binding does not outlive them. A redeploy also makes the binding again, in case
// someone removed it.
func (c Component) Apply(ctx context.Context, want Want, uid string) component.Result {
	if want.Kind() == ledger.KindSecretReaders {
		return c.applyToSecret(ctx, want.Binding, uid)
	}
	return c.apply(ctx, want.Binding, uid)
}

// applyToSecret goes on without a secret that is missing or not ours to grant. The
// deploy then fails in Cloud Run's own words, unless the account can read the secret
// some other way. The next attempt tries the binding again.
func (c Component) applyToSecret(ctx context.Context, want ledger.Resource, uid string) component.Result {
	attempt := c.Attempt().Seq
	if tracked := c.Lookup(want); tracked != nil && tracked.RefusedIn == attempt {
		return component.Result{Phase: component.Ready}
	}
	result := c.apply(ctx, want, uid)
	if fault.Is(result.Err, fault.NotFound) || fault.Is(result.Err, fault.Refused) {
		c.Track(want).RefusedIn = attempt
		c.Log.LogAttrs(ctx, slog.LevelWarn, "could not grant a secret",
			slog.String("secret", want.PublicName()), slog.Any("error", result.Err))
		return component.Result{Phase: component.Ready}
	}
	return result
}

func (c Component) apply(ctx context.Context, want ledger.Resource, uid string) component.Result {
	tracked, attempt := c.Track(want), c.Attempt()
	if late := *c.LateEdits; late.After(c.Now()) && late.After(tracked.RecheckAt) {
		tracked.RecheckAt = late
	}
	made := tracked.Phase == ledger.Present && tracked.UID == uid && slices.Equal(tracked.Members, want.Members)
	redeploying := attempt.RequestID != "" && tracked.MadeIn != attempt.Seq
	if !made || redeploying || c.Reached(tracked.RecheckAt) {
		former := without(tracked.Members, want.Members)
		tracked.Phase, tracked.Members = ledger.Planned, slices.Concat(want.Members, former)
		if err := c.edit(ctx, tracked, want.Members, former); err != nil {
			return component.Error(err)
		}
		tracked.Phase, tracked.UID, tracked.Members = ledger.Present, uid, want.Members
		tracked.MadeIn, tracked.RefusedIn = attempt.Seq, 0
	}
	return component.Result{Phase: component.Ready, Due: tracked.RecheckAt}
}

// edit makes one edit. Afterwards the entry's RecheckAt is set if one more is owed.
func (c Component) edit(ctx context.Context, tracked *ledger.Resource, add, remove []string) error {
	if tracked.Sending {
		tracked.RecheckAt = c.In(schedule.LandsWithin)
	}
	isLast := c.Reached(tracked.RecheckAt)
	remove = without(slices.Concat(remove, tracked.Former), add)
	slices.Sort(remove)
	remove = slices.Compact(remove)
	tracked.Sending = true
	if _, err := c.Intend(ctx, *tracked); err != nil {
		return err
	}
	err := c.API.Edit(ctx, tracked.Kind, tracked.Ref, add, remove)
	tracked.Sending = fault.Is(err, fault.Transient)
	if err != nil {
		return err
	}
	tracked.Former = remove
	if isLast || tracked.RecheckAt.IsZero() {
		tracked.RecheckAt, tracked.Former = time.Time{}, nil
	}
	return nil
}

// Observe reads nothing, because policies are not watched.
func (Component) Observe(context.Context, ledger.Resource) component.Result {
	return component.Result{}
}

// Discover tracks the secret bindings of an account that the ledger had lost.
func (c Component) Discover(ctx context.Context, account ledger.Resource) error {
	secrets, err := c.API.SecretsReadBy(ctx, account.Ref)
	if fault.Ignore(err, fault.Refused) != nil {
		return err
	}
	for _, secret := range secrets {
		found := SecretReader(secret, account.Name)
		found.UID = account.UID
		tracked := c.Track(found)
		tracked.Members = slices.Concat(tracked.Members, without(found.Members, tracked.Members))
	}
	return nil
}

// without returns a copy of members that lacks the unwanted ones.
func without(members, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(members), func(m string) bool { return slices.Contains(unwanted, m) })
}
