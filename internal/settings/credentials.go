package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/golang-jwt/jwt/v4"
)

// Credentials are the GitHub App's credentials. `bot setup` stores them as JSON in Secret Manager or
// in a private file, so later releases must keep reading this JSON form.
type Credentials struct {
	AppID         int64  `json:"app_id"`
	Slug          string `json:"slug,omitempty"`
	PrivateKey    string `json:"private_key"`
	WebhookSecret string `json:"webhook_secret"`
	// PreviousWebhookSecret is also accepted, so that no event is lost while the secret is being replaced.
	PreviousWebhookSecret string `json:"previous_webhook_secret,omitempty"`
	ClientID              string `json:"client_id,omitempty"`
	ClientSecret          string `json:"client_secret,omitempty"`
}

// ParseCredentials reads the stored JSON form. Its errors never quote the data.
func ParseCredentials(data []byte) (Credentials, error) {
	var c Credentials
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &c) != nil {
		return Credentials{}, errors.New("it is not a JSON object with a numeric app_id, a private_key and a webhook_secret")
	}
	c.WebhookSecret = strings.TrimSpace(c.WebhookSecret)
	c.PreviousWebhookSecret = strings.TrimSpace(c.PreviousWebhookSecret)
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

// WebhookSecrets returns the secrets that a webhook delivery may be signed with.
func (c Credentials) WebhookSecrets() []string {
	if c.PreviousWebhookSecret == "" {
		return []string{c.WebhookSecret}
	}
	return []string{c.WebhookSecret, c.PreviousWebhookSecret}
}

// Credentials returns the App's credentials, from whichever settings supplied them. Call it after
// Load.
func (b *Bot) Credentials() Credentials {
	c := b.appCredentials()
	if b.GitHubClientID != "" {
		c.ClientID, c.ClientSecret = b.GitHubClientID, b.GitHubClientSecret
	}
	return c
}

// appCredentials returns the credentials without applying BOT_GITHUB_CLIENT_ID and
// BOT_GITHUB_CLIENT_SECRET. Those two may be set in addition to stored credentials.
func (b *Bot) appCredentials() Credentials {
	if b.stored != nil {
		return *b.stored
	}
	return Credentials{
		AppID:                 b.GitHubAppID,
		PrivateKey:            b.GitHubPrivateKey,
		WebhookSecret:         b.GitHubWebhookSecret,
		PreviousWebhookSecret: b.GitHubPreviousWebhookSecret,
	}
}

// HasCredentials reports whether any setting for the App's credentials is given.
func (b *Bot) HasCredentials() bool {
	namesSecretOrFile := b.GitHubAppSecret != "" || b.GitHubAppFile != "" || b.GitHubPrivateKeyFile != ""
	return namesSecretOrFile || b.appCredentials() != Credentials{}
}

// Use parses the App's credentials from their stored JSON form, and keeps them in b.
func (b *Bot) Use(data []byte) error {
	c, err := ParseCredentials(data)
	if err != nil {
		return err
	}
	b.stored = &c
	b.GitHubAppID = c.AppID
	b.GitHubPrivateKey = c.PrivateKey
	b.GitHubWebhookSecret = c.WebhookSecret
	b.GitHubPreviousWebhookSecret = c.PreviousWebhookSecret
	return nil
}

// checkCredentials never quotes a value, because any of them could be a secret that was put in the
// wrong setting.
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
		m.add("BOT_GITHUB_APP_ID",
			"is required, unless BOT_GITHUB_APP_SECRET or BOT_GITHUB_APP_FILE is set: the App ID on the App's settings page")
	}
	b.loadKey(m)
	if b.GitHubWebhookSecret == "" {
		m.add("BOT_GITHUB_WEBHOOK_SECRET", "is required: without it, anyone could send webhooks")
	}
}

func (b *Bot) loadKey(m *mistakes) {
	variable := "BOT_GITHUB_PRIVATE_KEY"
	switch {
	case b.GitHubPrivateKey != "" && b.GitHubPrivateKeyFile != "":
		m.add(variable, "and BOT_GITHUB_PRIVATE_KEY_FILE are both set; keep one")
		return
	case strings.Contains(b.GitHubPrivateKeyFile, "PRIVATE KEY"):
		m.add(variable+"_FILE", "holds a key and not a path; put it in BOT_GITHUB_PRIVATE_KEY")
		return
	case b.GitHubPrivateKeyFile != "":
		variable += "_FILE"
		key, err := os.ReadFile(b.GitHubPrivateKeyFile)
		if err != nil {
			// Do not quote the path, because it could be the key itself in some encoding.
			m.add(variable, "names a file that cannot be read: %v", errors.Unwrap(err))
			return
		}
		b.GitHubPrivateKey, b.GitHubPrivateKeyFile = string(key), ""
	case b.GitHubPrivateKey == "":
		m.add(variable, "or BOT_GITHUB_PRIVATE_KEY_FILE is required: the .pem file from the App's settings page")
		return
	}
	if _, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(b.GitHubPrivateKey)); err != nil {
		m.add(variable, "is not an RSA private key in PEM form, as the App's settings page gives")
	}
}
