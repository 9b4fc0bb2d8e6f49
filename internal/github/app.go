package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"
)

// App is an App's registration.
type App struct {
	ID    int64  `json:"id"`
	Slug  string `json:"slug"`
	Owner User   `json:"owner"`
	URL   string `json:"html_url"`
	Rights
}

// InstallURL is the page on which an account installs the App.
func (a App) InstallURL() string { return a.URL + "/installations/new" }

// Grant is an installation, with the rights that its account has accepted.
type Grant struct {
	Installation
	// URL is its settings page.
	URL string `json:"html_url"`
	Rights
}

// Attempt is one try at delivering a webhook. Redeliveries share a GUID.
type Attempt struct {
	// ID exceeds 2^53, so it must never pass through a float.
	ID   int64     `json:"id"`
	GUID string    `json:"guid"`
	At   time.Time `json:"delivered_at"`
	// Code is the bot's answer, or zero if it gave none.
	Code  int    `json:"status_code"`
	Event string `json:"event"`
}

// Registered is a new App with its credentials, which GitHub gives out once.
type Registered struct {
	App
	PrivateKey string `json:"pem"`
	// WebhookSecret may be empty.
	WebhookSecret string `json:"webhook_secret"`
	ClientID      string `json:"client_id"`
	ClientSecret  string `json:"client_secret"`
}

// Register exchanges the code that the manifest flow ends with. The code is a
// credential, so no error repeats it.
func Register(ctx context.Context, apiURL, code string) (registered Registered, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := anonymousClient(apiURL)
	if err != nil {
		return registered, err
	}
	outgoing, err := api.NewRequest(http.MethodPost, "app-manifests/"+url.PathEscape(code)+"/conversions", nil)
	if err != nil {
		return registered, err
	}
	response, err := api.Do(ctx, outgoing, &registered)
	switch failed, unanswered := errors.AsType[*url.Error](err); {
	case unanswered:
		return registered, fmt.Errorf("GitHub did not answer: %w", failed.Err)
	case response != nil && response.StatusCode >= http.StatusMultipleChoices:
		return registered, fmt.Errorf("GitHub answered %d %s", response.StatusCode, messageOf(err))
	case err == nil && (registered.ID == 0 || registered.PrivateKey == ""):
		return registered, errors.New("GitHub's reply has no App in it")
	}
	return registered, err
}

// IsPublicApp reports whether GitHub shows an App to a caller with no credentials. The App's own registration has no
// field for its visibility. A server that refuses every such caller gives an error.
func IsPublicApp(ctx context.Context, apiURL, slug string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := anonymousClient(apiURL)
	if err != nil {
		return false, err
	}
	_, response, err := api.Apps.Get(ctx, url.PathEscape(slug))
	switch {
	case err == nil || response == nil:
		return err == nil, err
	case response.StatusCode == http.StatusNotFound:
		return false, nil
	default:
		return false, fmt.Errorf("GitHub answered %d %s", response.StatusCode, messageOf(err))
	}
}

func anonymousClient(apiURL string) (*gogithub.Client, error) {
	base, err := url.Parse(strings.TrimRight(apiURL, "/") + "/")
	if err != nil {
		return nil, err
	}
	api := gogithub.NewClient(nil)
	api.BaseURL, api.UserAgent = base, "previewbot"
	return api, nil
}

// App reads the App's own registration.
func (c *Client) App(ctx context.Context) (App, error) {
	return fetch[App](ctx, c, request{installation: asApp, method: http.MethodGet, path: "app"})
}

// Grants lists the installations with their rights.
func (c *Client) Grants(ctx context.Context) ([]Grant, error) {
	var all []Grant
	list := request{installation: asApp, method: http.MethodGet, path: "app/installations"}
	err := eachPage(ctx, c, list, func(page []Grant) {
		all = append(all, page...)
	})
	return all, err
}

// Hook is where the App's webhooks go.
type Hook struct {
	URL string `json:"url,omitempty"`
	// Secret is masked when it is read, and empty if there is none.
	Secret string `json:"secret,omitempty"`
}

// Hook reads the App's webhook. It is NotFound if the App has none.
func (c *Client) Hook(ctx context.Context) (Hook, error) {
	return fetch[Hook](ctx, c, request{installation: asApp, method: http.MethodGet, path: "app/hook/config"})
}

// SetHook changes the fields that are not empty.
func (c *Client) SetHook(ctx context.Context, hook Hook) error {
	return c.do(ctx, request{installation: asApp, method: http.MethodPatch, path: "app/hook/config", body: hook})
}

// RecentAttempts returns the last 100 attempts to deliver a webhook, newest
// first. GitHub's own filter for failures is not used, as it may miss timeouts.
func (c *Client) RecentAttempts(ctx context.Context) ([]Attempt, error) {
	return fetch[[]Attempt](ctx, c,
		request{installation: asApp, method: http.MethodGet, path: "app/hook/deliveries?per_page=100"})
}
