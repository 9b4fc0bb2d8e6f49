// Package account manages the service accounts that one preview has to itself.
//
// IAM can report a new account as missing for minutes. So a 404 does not count as
// absence until ledger.AccountHiddenFor has passed since the create.
package account

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// API is IAM's service accounts, each named by its address.
type API interface {
	Get(ctx context.Context, ref spec.Ref) (spec.Account, error)
	List(ctx context.Context, project string) ([]spec.Account, error)
	// Create is a Conflict if the name is taken.
	Create(ctx context.Context, ref spec.Ref, marks spec.Marks) (spec.Account, error)
	Delete(ctx context.Context, ref spec.Ref, uid string) error
}

// SecretBindings are the bindings that let an account read secrets. They carry no
// marks, so they can be found only while the account's address is known.
type SecretBindings interface {
	// Discover tracks the bindings of an account that the ledger had lost.
	Discover(ctx context.Context, account ledger.Resource) error
	// RevokeAll removes the tracked bindings of an account.
	RevokeAll(ctx context.Context, account ledger.Resource) error
}

// Component manages one preview's accounts.
type Component struct {
	component.Env
	API      API
	Bindings SecretBindings
	// Replaced is called when an account turns out to have been deleted and made again.
	Replaced func(email, uid string)
}

// Want asks for one account. The role is empty for the services' account.
type Want struct{ Account ledger.Resource }

// Kind implements component.Want.
func (Want) Kind() ledger.Kind { return ledger.KindAccount }

// Resource returns the ledger's name for an account.
func Resource(project, email, role string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindAccount, Ref: spec.Ref{Project: project, Name: email}, Role: role}
}

// Read tracks an account that is ours or absent. Its entry is Present if the
// account exists, or may still be hidden. Read returns ErrForeign for a stranger's.
func (c Component) Read(ctx context.Context, r ledger.Resource) error {
	known := c.Lookup(r) != nil
	live, err := c.API.Get(ctx, r.Ref)
	if fault.Is(err, fault.NotFound) {
		// Forgetting a hidden account is how other tools get a 409 at every retry.
		if tracked := c.Track(r); c.Since(tracked.WrittenAt) >= ledger.AccountHiddenFor {
			tracked.Phase = ledger.Planned
		}
		return nil
	}
	if err != nil {
		return err
	}
	if err := c.VerifyMarks(ctx, r, live.Marks, live.UID); err != nil {
		return err
	}
	if !known {
		c.Track(r).Adopted = true
	}
	c.notePresent(r, live)
	return nil
}

func (c Component) notePresent(r ledger.Resource, live spec.Account) {
	tracked := c.Track(r)
	if tracked.UID != "" && tracked.UID != live.UID {
		c.Replaced(r.Name, live.UID)
	}
	if tracked.WrittenAt.IsZero() {
		tracked.WrittenAt = c.Now() // We found the account, and it may be new.
	}
	tracked.Phase, tracked.UID = ledger.Present, live.UID
}

// Apply creates the account, unless this pass's Read has found it.
func (c Component) Apply(ctx context.Context, want Want) component.Result {
	var err error
	if c.Track(want.Account).Phase != ledger.Present {
		err = c.create(ctx, want.Account)
	}
	if err == nil {
		err = c.discoverBindings(ctx, *c.Track(want.Account))
	}
	if err != nil {
		return component.Error(err)
	}
	return component.Result{Phase: component.Ready}
}

func (c Component) create(ctx context.Context, r ledger.Resource) error {
	tracked := c.Track(r)
	lastWrite := tracked.WrittenAt
	tracked.Phase = ledger.Planned
	if _, err := c.Intend(ctx, r); err != nil {
		return err
	}
	live, err := c.API.Create(ctx, r.Ref, c.Marks(r.Role))
	switch {
	case err == nil:
		c.Log.LogAttrs(ctx, slog.LevelInfo, "account created", slog.String("account", r.Name))
		c.notePresent(r, live)
	case fault.Is(err, fault.Conflict):
		// The account exists and is still hidden. Its marks will say whose it is.
		err = &fault.Error{Kind: fault.Throttled, Cause: fault.Propagation, Message: err.Error()}
	case !fault.Is(err, fault.Transient):
		// Nothing was made, so a teardown need not wait for the account to appear.
		tracked.WrittenAt = lastWrite
	}
	return err
}

// discoverBindings runs once for an account that was found by its marks. A
// gateway's account reads no secrets.
func (c Component) discoverBindings(ctx context.Context, r ledger.Resource) error {
	if !r.Adopted || r.Role != "" {
		return nil
	}
	if err := c.Bindings.Discover(ctx, r); err != nil {
		return err
	}
	c.Track(r).Adopted = false
	return nil
}

// Observe implements component.Component.
func (c Component) Observe(ctx context.Context, r ledger.Resource) component.Result {
	err := c.Read(ctx, r)
	if errors.Is(err, component.ErrForeign) {
		return component.Result{Phase: component.Gone}
	}
	return component.Error(err)
}

// Remove revokes the account's bindings, and then deletes the account.
func (c Component) Remove(ctx context.Context, r ledger.Resource) component.Result {
	gone := component.Result{Phase: component.Gone}
	live, err := c.API.Get(ctx, r.Ref)
	missing := fault.Is(err, fault.NotFound)
	if err == nil {
		err = c.VerifyMarks(ctx, r, live.Marks, live.UID)
	}
	neverMade := r.WrittenAt.IsZero() && r.UID == "" && !r.Adopted
	mayBeHidden := r.Phase != ledger.Deleting && c.Since(r.WrittenAt) < ledger.AccountHiddenFor
	switch {
	case errors.Is(err, component.ErrForeign):
		return gone
	case fault.Is(err, fault.Refused) && neverMade:
		return gone // If the create was denied, the read may be denied too.
	case err != nil && !missing:
		return component.Error(err)
	case missing && mayBeHidden:
		return component.Result{Due: c.Poll(r.WrittenAt, 20*time.Second)}
	}
	err = c.discoverBindings(ctx, r)
	if err == nil && !missing {
		err = c.delete(ctx, r, live.UID)
	}
	if err != nil {
		return component.Error(err)
	}
	return gone
}

func (c Component) delete(ctx context.Context, r ledger.Resource, uid string) error {
	// Once the account is gone, only the ledger could lead to its bindings.
	if err := c.Bindings.RevokeAll(ctx, r); err != nil {
		return err
	}
	c.Track(r).Phase = ledger.Deleting
	if _, err := c.Intend(ctx, r); err != nil {
		return err
	}
	if err := fault.Ignore(c.API.Delete(ctx, r.Ref, uid), fault.NotFound); err != nil {
		return err
	}
	c.Log.LogAttrs(ctx, slog.LevelInfo, "account deleted", slog.String("account", r.Name))
	return nil
}

// Listing finds the accounts of a project.
func Listing(api API, project string) component.Listing {
	list := func(ctx context.Context) (found []component.Marked, _ error) {
		accounts, err := api.List(ctx, project)
		for _, live := range accounts {
			r := Resource(project, live.Email, live.Marks.Service)
			r.UID = live.UID
			found = append(found, component.Marked{Resource: r, Marks: live.Marks})
		}
		return found, err
	}
	return component.Listing{Kind: ledger.KindAccount, List: list, Optional: true, Watched: true}
}
