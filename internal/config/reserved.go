package config

import (
	"regexp"
	"slices"
	"strings"
)

// madeAccount matches the id that spec.Place.RoleEmail gives a preview's own
// account and a gateway's.
var madeAccount = regexp.MustCompile(`^preview-[0-9]+-[0-9a-f]{10}@`)

// IsMadeAccount reports whether an address has the form of the accounts that the
// bot creates.
func IsMadeAccount(email string) bool { return madeAccount.MatchString(email) }

// Reserved is what the bot itself uses. No file may name any of it, whatever
// the policy's patterns allow.
type Reserved struct {
	// Accounts are addresses. The policy's build accounts need not be listed.
	Accounts []string
	// AppSecret is the full name of the secret with the App's credentials, or empty.
	AppSecret string
}

// WithReserved returns a policy with the same rules that also refuses reserved.
// A nil policy stays nil, since it lets a file name nothing.
func (p *Policy) WithReserved(reserved Reserved) *Policy {
	if p == nil {
		return nil
	}
	return &Policy{rules: p.rules, reserved: reserved}
}

// reserves reports whether a secret or an account is the bot's own.
func (p *Policy) reserves(res resource, t *Target) bool {
	switch {
	case p == nil:
		return false
	case res.kind == secretResource:
		return p.reservesSecret(res, t)
	case res.kind == accountResource:
		return p.reservesAccount(res, t)
	default:
		return false
	}
}

func (p *Policy) reservesAccount(account resource, t *Target) bool {
	email := account.canonical(t)
	if email == t.Account || email == t.Rule.RuntimeAccount {
		return false // The preview gets this account without naming it.
	}
	isAccount := func(other string) bool {
		own, err := accountResource.parse(other)
		return err == nil && own.name == account.name && t.sameProject(own.project, account.project)
	}
	listed := slices.Concat(p.reserved.Accounts, p.BuildAccounts())
	return IsMadeAccount(email) || slices.ContainsFunc(listed, isAccount)
}

func (p *Policy) reservesSecret(secret resource, t *Target) bool {
	own, _, err := parseSecret(p.reserved.AppSecret)
	if err != nil || own.name != secret.name {
		return false
	}
	if t.owns(own.project) || t.owns(secret.project) {
		return t.sameProject(own.project, secret.project)
	}
	// Another project's number is not known, so a number may stand for any id.
	return own.project == secret.project || isNumber(own.project) != isNumber(secret.project)
}

func isNumber(project string) bool { return strings.Trim(project, "0123456789") == "" }
