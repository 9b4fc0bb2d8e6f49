package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	gogithub "github.com/google/go-github/v60/github"

	"github.com/previewbot/previewbot/internal/signin"
)

// TokenUser returns the owner of a user's token.
func (c *Client) TokenUser(ctx context.Context, token string) (user signin.User, _ error) {
	_, err := c.getAsUser(ctx, token, "user", &user)
	if err == nil && (user.ID == 0 || user.Login == "") {
		err = errors.New("GitHub's reply names no user")
	}
	return user, err
}

// TokenRepositories lists the repositories that both a token's owner and the App can read.
func (c *Client) TokenRepositories(ctx context.Context, token string) ([]int64, error) {
	installations, err := c.listAsUser(ctx, token, "user/installations")
	if err != nil {
		return nil, err
	}
	var all []int64
	for _, id := range installations {
		repos, err := c.listAsUser(ctx, token, fmt.Sprintf("user/installations/%d/repositories", id))
		if err != nil {
			return nil, err
		}
		all = append(all, repos...)
	}
	return all, nil
}

// listAsUser returns the ids of repositories, or of installations that are served and not suspended. A stranger's
// installation could refuse the bot's address, or have any number of repositories.
func (c *Client) listAsUser(ctx context.Context, token, path string) (ids []int64, _ error) {
	type item struct {
		ID        int64
		Suspended string `json:"suspended_at"`
		// Account is set only for an installation.
		Account *User
	}
	for page := 1; page <= maxPages; page++ {
		var reply struct{ Installations, Repositories []item }
		more, err := c.getAsUser(ctx, token, fmt.Sprintf("%s?per_page=100&page=%d", path, page), &reply)
		if err != nil {
			return nil, err
		}
		for _, found := range append(reply.Installations, reply.Repositories...) {
			served := found.Account == nil || c.options.Serves == nil || c.options.Serves(found.Account.Login)
			if served && found.Suspended == "" {
				ids = append(ids, found.ID)
			}
		}
		if !more {
			return ids, nil
		}
	}
	return nil, fmt.Errorf("GET %s has more than %d pages", path, maxPages)
}

// getAsUser spends the user's quota, so it bypasses the installations' sessions.
func (c *Client) getAsUser(ctx context.Context, token, path string, reply any) (more bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api := gogithub.NewClient(&http.Client{Transport: c.transport, CheckRedirect: c.checkRedirect})
	api.BaseURL, api.UserAgent = c.base, "previewbot"
	outgoing, err := api.NewRequest(http.MethodGet, path, nil)
	if err != nil {
		return false, err
	}
	outgoing.Header.Set("Authorization", "Bearer "+token)
	response, err := api.Do(ctx, outgoing, reply)
	if response != nil && response.StatusCode == http.StatusUnauthorized {
		return false, signin.ErrTokenRefused
	}
	return err == nil && response.NextPage != 0, err
}

// ActionsIssuer is the issuer of GitHub Actions' OIDC tokens, unless an enterprise
// has chosen its own.
func (s Site) ActionsIssuer() string {
	switch host, secure := strings.CutPrefix(string(s), "https://"); {
	case secure && host == "github.com":
		return "https://token.actions.githubusercontent.com"
	case secure && strings.HasSuffix(host, ".ghe.com"):
		return "https://token.actions." + host
	default:
		return string(s) + "/_services/token"
	}
}
