package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v4"
)

// Credentials are the App's, as `bot setup` stores them in Secret Manager or a
// private file. The JSON form is stored, and so must stay readable.
type Credentials struct {
	AppID         int64  `json:"app_id"`
	Slug          string `json:"slug,omitempty"`
	PrivateKey    string `json:"private_key"`
	WebhookSecret string `json:"webhook_secret"`
	// PreviousWebhookSecret is also accepted, so that rotating loses no event.
	PreviousWebhookSecret string `json:"previous_webhook_secret,omitempty"`
	ClientID              string `json:"client_id,omitempty"`
	ClientSecret          string `json:"client_secret,omitempty"`
}

// ParseCredentials reads the stored form. Its errors repeat none of it.
func ParseCredentials(data []byte) (Credentials, error) {
	var c Credentials
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &c) != nil {
		return Credentials{}, errors.New("it is not a JSON object with a numeric app_id, a private_key and a webhook_secret")
	}
	c.WebhookSecret, c.PreviousWebhookSecret = strings.TrimSpace(c.WebhookSecret), strings.TrimSpace(c.PreviousWebhookSecret)
	var lacks []string
	if c.AppID <= 0 {
		lacks = append(lacks, "an app_id")
	}
	if _, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(c.PrivateKey)); err != nil {
		lacks = append(lacks, "a private_key that is an RSA key in PEM form")
	}
	if c.WebhookSecret == "" {
		lacks = append(lacks, "a webhook_secret")
	}
	if len(lacks) > 0 {
		return Credentials{}, fmt.Errorf("it lacks %s", strings.Join(lacks, " and "))
	}
	return c, nil
}

// WebhookSecrets returns those with which a delivery may be signed.
func (c Credentials) WebhookSecrets() []string {
	if c.PreviousWebhookSecret == "" {
		return []string{c.WebhookSecret}
	}
	return []string{c.WebhookSecret, c.PreviousWebhookSecret}
}

// Credentials returns the App's after Load, from whichever settings gave them.
func (b *Bot) Credentials() Credentials {
	c := b.appCredentials()
	if b.GitHubClientID != "" {
		c.ClientID, c.ClientSecret = b.GitHubClientID, b.GitHubClientSecret
	}
	return c
}

// appCredentials leaves out the client's settings, which may be given beside stored credentials.
func (b *Bot) appCredentials() Credentials {
	if b.stored != nil {
		return *b.stored
	}
	return Credentials{
		AppID: b.GitHubAppID, PrivateKey: b.GitHubPrivateKey, WebhookSecret: b.GitHubWebhookSecret, PreviousWebhookSecret: b.GitHubPreviousWebhookSecret,
	}
}

// HasCredentials reports whether any setting for the App's credentials is given.
func (b *Bot) HasCredentials() bool {
	return b.appCredentials() != Credentials{} || b.GitHubAppSecret != "" || b.GitHubAppFile != "" || b.GitHubPrivateKeyFile != ""
}

// Use takes the App's credentials from their stored form.
func (b *Bot) Use(data []byte) error {
	c, err := ParseCredentials(data)
	if err != nil {
		return err
	}
	b.stored = &c
	b.GitHubAppID, b.GitHubPrivateKey, b.GitHubWebhookSecret, b.GitHubPreviousWebhookSecret = c.AppID, c.PrivateKey, c.WebhookSecret, c.PreviousWebhookSecret
	return nil
}

// checkCredentials repeats no value, since any may be a secret in the wrong place.
func (b *Bot) checkCredentials(m *mistakes) {
	variable := "BOT_GITHUB_APP_SECRET"
	if b.GitHubAppSecret == "" {
		variable = "BOT_GITHUB_APP_FILE"
	}
	switch {
	case b.stored != nil:
	case b.GitHubAppSecret == "" && b.GitHubAppFile == "":
		b.checkSeparateCredentials(m)
	case b.GitHubAppSecret != "" && b.GitHubAppFile != "":
		m.add(variable, "and BOT_GITHUB_APP_FILE are both set; keep one")
	case b.appCredentials() != Credentials{} || b.GitHubPrivateKeyFile != "":
		m.add(variable, "holds the App's id, key and webhook secrets, so unset the separate settings for those")
	case b.GitHubAppFile != "":
		if data, err := ReadConfig(b.GitHubAppFile); err != nil {
			m.add(variable, "names a file that cannot be read: %v", errors.Unwrap(err))
		} else if err := b.Use(data); err != nil {
			m.add(variable, "names a file that `bot setup` did not write: %v", err)
		}
	case !secretName.MatchString(b.GitHubAppSecret):
		m.add(variable, "must name a secret, as projects/PROJECT/secrets/SECRET or that with /versions/N")
	}
}

func (b *Bot) checkSeparateCredentials(m *mistakes) {
	if b.GitHubAppID <= 0 {
		m.add("BOT_GITHUB_APP_ID", "is required, unless BOT_GITHUB_APP_SECRET or BOT_GITHUB_APP_FILE is set: the App ID on the App's settings page")
	}
	b.loadKey(m)
	if b.GitHubWebhookSecret == "" {
		m.add("BOT_GITHUB_WEBHOOK_SECRET", "is required: without it, anyone could send webhooks")
	}
}
