package preview

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// spreadsWithin is how long a new account or grant may be refused elsewhere.
	spreadsWithin = 10 * time.Minute
)

func (m *Manager) accountResource(email string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindAccount, Ref: spec.Ref{Project: m.Place.Project, Name: email}}
}

func isAccount(r ledger.Resource) bool { return r.Kind == ledger.KindAccount }

// ownAccount returns the account that a preview has, or the first that it would
// try. The role is empty for its services', or is its gateway's.
func (m *Manager) ownAccount(rec *ledger.Record, role string) ledger.Resource {
	for _, r := range rec.Resources {
		if r.Kind == ledger.KindAccount && r.Project == m.Place.Project && r.Role == role {
			return r
		}
	}
	return m.candidateAccount(rec.Key, role, 0)
}

func (m *Manager) candidateAccount(key ledger.Key, role string, n int) ledger.Resource {
	r := m.accountResource(m.Place.RoleEmail(m.owner(key).Mark(role), n))
	r.Role = role
	return r
}

// provideAccount makes sure of the preview's own account, if a service runs as
// it, and lets it read those services' secrets. It returns what is wanted.
func (p *pass) provideAccount(ctx context.Context, goal *goal) ([]ledger.Resource, error) {
	if !goal.file.PerPreviewIdentity {
		return nil, nil
	}
	email, used := p.ownAccount(&p.rec, "").Name, false
	var secrets []string
	for _, service := range goal.plan.Services {
		if service.Spec.Account == email {
			used, secrets = true, append(secrets, service.Spec.Secrets()...)
		}
	}
	for _, hook := range goal.plan.Hooks {
		if hook.Job.Account == email {
			secrets = append(secrets, hook.Job.Secrets()...)
		}
	}
	if !used {
		return nil, nil
	}
	account, err := p.claimAccount(ctx, "")
	if err == nil && account.Adopted {
		err = p.findGrants(ctx, account)
	}
	if err != nil {
		return nil, err
	}
	wanted := []ledger.Resource{account}
	slices.Sort(secrets)
	for _, secret := range slices.Compact(secrets) {
		want := secretGrant(p.secretRef(secret), account)
		if err := p.grantSecret(ctx, want); err != nil {
			return nil, err
		}
		wanted = append(wanted, want)
	}
	return wanted, nil
}

// claimAccount returns the preview's account, which it creates if need be.
func (p *pass) claimAccount(ctx context.Context, role string) (ledger.Resource, error) {
	r := p.ownAccount(&p.rec, role)
	for n := range maxCandidates {
		account, err := p.Cloud.Accounts.Get(ctx, r.Ref)
		switch {
		case fault.Is(err, fault.NotFound) && r.Phase == ledger.Present && p.Now().Sub(r.WrittenAt) < ledger.AccountHiddenFor:
			// Forgetting it now is how other tools come to a 409 at every retry.
			return r, nil
		case fault.Is(err, fault.NotFound):
			account, err = p.createAccount(ctx, r)
		case err == nil:
			err = p.verifyMarks(ctx, r, account.Marks, account.UID)
			r.Adopted = r.Phase == ""
		}
		if err == nil {
			return p.noteAccount(r, account), nil
		}
		if !errors.Is(err, errForeign) {
			return r, err
		}
		r = p.candidateAccount(p.at.Key, role, n)
	}
	return r, &fault.Error{Kind: fault.Refused, Message: "every name for this preview's service account is someone else's"}
}

func (p *pass) createAccount(ctx context.Context, r ledger.Resource) (spec.Account, error) {
	p.track(r).Phase = ledger.Planned
	tracked, err := p.intend(ctx, r)
	if err != nil {
		return spec.Account{}, err
	}
	account, err := p.Cloud.Accounts.Create(ctx, r.Ref, p.owner(p.at.Key).Mark(r.Role))
	switch {
	case err == nil:
		p.log(ctx, slog.LevelInfo, "account created", slog.String("account", r.Name))
	case fault.Is(err, fault.Conflict):
		// It exists and is still hidden. Its marks will say whose it is.
		err = &fault.Error{Kind: fault.Throttled, Cause: fault.Propagation, Message: err.Error()}
	case !fault.Is(err, fault.Transient):
		// Nothing was made, so a teardown need not wait for it to appear.
		tracked.WrittenAt = r.WrittenAt
	}
	return account, err
}

func (p *pass) noteAccount(r ledger.Resource, account spec.Account) ledger.Resource {
	tracked := p.track(r)
	if tracked.UID != "" && tracked.UID != account.UID {
		// A revision stays bound to the account that was deleted.
		for i := range p.rec.Services {
			if service := &p.rec.Services[i]; service.Profile.Account == r.Name {
				service.RevisionNonce = "account-" + account.UID
			}
		}
	}
	if tracked.WrittenAt.IsZero() {
		tracked.WrittenAt = p.Now() // We found it, and it may be new.
	}
	tracked.Phase, tracked.UID = ledger.Present, account.UID
	return *tracked
}

// lookAtAccounts keeps the record true of accounts that are not to be changed.
func (p *pass) lookAtAccounts(ctx context.Context, which func(ledger.Resource) bool) error {
	if !slices.ContainsFunc(p.rec.Resources, isAccount) {
		return nil
	}
	for _, r := range slices.Clone(p.rec.Resources) {
		if !isAccount(r) || !which(r) {
			continue
		}
		account, err := p.Cloud.Accounts.Get(ctx, r.Ref)
		switch {
		case fault.Is(err, fault.NotFound):
			if p.Now().Sub(r.WrittenAt) >= ledger.AccountHiddenFor {
				p.track(r).Phase = ledger.Planned
			}
		case err != nil:
			return err
		case p.verifyMarks(ctx, r, account.Marks, account.UID) == nil:
			p.noteAccount(r, account)
		}
	}
	return nil
}

func (m *Manager) secretRef(secret string) spec.Ref {
	if project, name, elsewhere := strings.Cut(strings.TrimPrefix(secret, "projects/"), "/secrets/"); elsewhere {
		return spec.Ref{Project: project, Name: name}
	}
	return spec.Ref{Project: m.Place.Project, Name: secret}
}

func secretGrant(secret spec.Ref, account ledger.Resource) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindSecretReaders, Ref: secret, UID: account.UID, Members: []string{"serviceAccount:" + account.Name}}
}

// grantSecret goes on without a secret that is missing or not ours to grant:
// the deploy then fails in Cloud Run's own words, unless the account can read
// it some other way. It is tried again with the next attempt.
func (p *pass) grantSecret(ctx context.Context, want ledger.Resource) error {
	if tracked := p.rec.Resource(want); tracked != nil && tracked.RefusedIn == p.rec.Attempt.Seq {
		return nil
	}
	err := p.grant(ctx, want)
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.Refused) {
		p.track(want).RefusedIn = p.rec.Attempt.Seq
		p.log(ctx, slog.LevelWarn, "could not grant a secret", slog.String("secret", want.Name), slog.Any("error", err))
		return nil
	}
	return err
}

// exists is false for an account of our own that is not known to have been made.
func (p *pass) exists(account string) bool {
	if gateway := p.rec.Service(spec.GatewayRole); gateway == nil || account != p.ownAccount(&p.rec, spec.GatewayRole).Name {
		return true // A service's own is made before anything else.
	}
	tracked := p.rec.Resource(p.accountResource(account))
	return tracked != nil && tracked.Phase == ledger.Present
}

// fresh reports whether the preview has a resource of a kind that may not be
// known everywhere yet.
func (p *pass) fresh(kind ledger.Kind) bool {
	return slices.ContainsFunc(p.rec.Resources, func(r ledger.Resource) bool {
		return r.Kind == kind && r.Phase == ledger.Present && p.Now().Sub(r.WrittenAt) < spreadsWithin
	})
}

// doubtSecretGrants has an account's grants from earlier attempts made again,
// and reports whether there were any. Nothing else notices that one was removed.
func (p *pass) doubtSecretGrants(account string) (doubted bool) {
	for i := range p.rec.Resources {
		r := &p.rec.Resources[i]
		if r.Kind == ledger.KindSecretReaders && r.Phase == ledger.Present && r.MadeIn != p.rec.Attempt.Seq && slices.Contains(r.Members, "serviceAccount:"+account) {
			r.Phase, doubted = ledger.Planned, true
		}
	}
	return doubted
}

// allowForSpread returns Propagation for a refusal that a new account or grant
// explains or may mend, and otherwise the cause that a person must fix.
func (p *pass) allowForSpread(cause fault.Cause, account string) fault.Cause {
	fresh := func(kind ledger.Kind) bool { return p.rec.Resource(p.accountResource(account)) != nil && p.fresh(kind) }
	refused := slices.ContainsFunc(p.rec.Resources, func(r ledger.Resource) bool { return r.RefusedIn == p.rec.Attempt.Seq })
	switch aboutAccount := cause == fault.ActAs || cause == fault.Propagation; {
	case aboutAccount && fresh(ledger.KindAccount):
		return fault.Propagation
	case cause == fault.SecretDenied && !refused && (p.doubtSecretGrants(account) || fresh(ledger.KindSecretReaders)):
		return fault.Propagation
	case aboutAccount:
		return fault.ActAs
	default:
		return cause
	}
}

func (p *pass) removeAccount(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	account, err := p.Cloud.Accounts.Get(ctx, r.Ref)
	missing := fault.Is(err, fault.NotFound)
	if err == nil {
		err = p.verifyMarks(ctx, r, account.Marks, account.UID)
	}
	switch waited := p.Now().Sub(r.WrittenAt); {
	case errors.Is(err, errForeign):
		return true, nil
	case err != nil && !missing:
		// Where we never got to create one, we may not be able to read one either.
		neverMade := fault.Is(err, fault.Refused) && r.WrittenAt.IsZero() && r.UID == "" && !r.Adopted
		if neverMade {
			err = nil
		}
		return neverMade, err
	case missing && r.Phase != ledger.Deleting && waited < ledger.AccountHiddenFor:
		p.deployIn(schedule.PollInterval(waited, 20*time.Second))
		return false, nil
	}
	if r.Adopted && r.Role == "" {
		if err := p.findGrants(ctx, r); err != nil {
			return false, err
		}
	}
	if missing {
		return true, nil
	}
	// Once the account is gone, only the ledger could lead to its grants.
	for _, grant := range slices.Clone(p.rec.Resources) {
		if grant.Kind == ledger.KindSecretReaders && slices.Contains(grant.Members, "serviceAccount:"+r.Name) {
			if _, err := p.revoke(ctx, grant); fault.Ignore(err, fault.Refused) != nil {
				return false, err
			}
		}
	}
	p.track(r).Phase = ledger.Deleting
	if _, err := p.intend(ctx, r); err != nil {
		return false, err
	}
	if err := fault.Ignore(p.Cloud.Accounts.Delete(ctx, r.Ref, account.UID), fault.NotFound); err != nil {
		return false, err
	}
	p.log(ctx, slog.LevelInfo, "account deleted", slog.String("account", r.Name))
	return true, nil
}

// findGrants tracks the grants of an account that the ledger had lost.
func (p *pass) findGrants(ctx context.Context, account ledger.Resource) error {
	secrets, err := p.Cloud.Policies.SecretsReadBy(ctx, account.Ref)
	if fault.Ignore(err, fault.Refused) != nil {
		return err
	}
	for _, secret := range secrets {
		want := secretGrant(secret, account)
		if tracked := p.track(want); !slices.Contains(tracked.Members, want.Members[0]) {
			tracked.Members = slices.Concat(tracked.Members, want.Members)
		}
	}
	p.track(account).Adopted = false
	return nil
}

// removeSecretGrant runs once more after the account is deleted. From then on no grant to
// it can land, however late its call arrives.
func (p *pass) removeSecretGrant(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	final, err := p.revoke(ctx, r)
	if r.RefusedIn != 0 && fault.Is(err, fault.Refused) {
		return true, nil
	}
	return final || err == nil && !slices.ContainsFunc(p.rec.Resources, isAccount), err
}

func (m *Manager) listAccounts(ctx context.Context) ([]component.Marked, error) {
	accounts, err := m.Cloud.Accounts.List(ctx, m.Place.Project)
	found := make([]component.Marked, len(accounts))
	for i, account := range accounts {
		found[i] = component.Marked{Resource: m.accountResource(account.Email), Marks: account.Marks}
		found[i].UID, found[i].Role = account.UID, account.Marks.Service
	}
	return found, err
}
