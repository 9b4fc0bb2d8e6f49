package github

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/signin"
)

// permission is what a person may do in a repository. Its zero value allows nothing.
type permission struct {
	Level string      `json:"permission"`
	User  signin.User `json:"user"`
}

func (p permission) writes() bool { return p.Level == "admin" || p.Level == "write" }

// CanWrite asks GitHub for a person's permission. The author association in a comment does not prove write access.
func (c *Client) CanWrite(ctx context.Context, at ledger.Target, login string) (bool, error) {
	found, err := c.permission(ctx, at, login)
	return found.writes(), err
}

// Access asks what a person may do in a repository.
func (c *Client) Access(ctx context.Context, at ledger.Target, user signin.User) (read, write bool, _ error) {
	found, err := c.permission(ctx, at, user.Login)
	if err != nil || found.User.ID != user.ID {
		return false, false, err
	}
	return found.writes() || found.Level == "read", found.writes(), nil
}

// permission reads a person's permission. If GitHub refuses a new token, that says nothing about the person, so they
// must not be told that they have no access.
func (c *Client) permission(ctx context.Context, at ledger.Target, login string) (permission, error) {
	found, err := fetch[permission](ctx, c,
		inRepo(at, http.MethodGet, "/collaborators/%s/permission", url.PathEscape(login)))
	if err == nil {
		return found, nil
	}
	missing := fault.Is(err, fault.NotFound)
	switch fresh := c.session(at.Installation).tokenIsFresh(); {
	case missing && (!fresh || strings.Contains(err.Error(), "is not a user")):
		return permission{}, nil
	case fresh && (missing || fault.Is(err, fault.Refused)):
		fault.Of(err).Kind, fault.Of(err).Cause = fault.Throttled, fault.Unavailable
	}
	return permission{}, err
}
