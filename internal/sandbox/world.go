// Package sandbox is a small world for the bot to run in. It has stand-ins for GitHub and Google on loopback
// ports, an App that is installed on one repository, and the actions of a developer and their CI. The bot
// connects to the sandbox with its real clients and its ordinary settings.
package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The names that every world has.
const (
	AppID          = 271828
	Owner          = "acme"
	RepoName       = "shop"
	Project        = "acme-previews"
	ProjectNumber  = "314159265358"
	Region         = "us-central1"
	RuntimeAccount = "previews@" + Project + ".iam.gserviceaccount.com"
	ForkAccount    = "fork-previews@" + Project + ".iam.gserviceaccount.com"
	// Registry holds an image repository for each service.
	Registry = "us-docker.pkg.dev/" + Project + "/" + RepoName
)

// World is one GitHub and one Google project. It is safe for concurrent use.
type World struct {
	// Tap sees every call to either stand-in.
	Tap          *wire.Tap
	GitHub       *fakegithub.Server
	Google       *fakegoogle.Server
	Installation *fakegithub.Installation
	// Repo is Owner/RepoName, which is public.
	Repo *fakegithub.Repo

	key           string
	webhookSecret string
}

// Start creates a world with a new App key and a new webhook secret.
func Start(ctx context.Context) (*World, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("make the App's key: %w", err)
	}
	w := &World{
		Tap: wire.NewTap(),
		key: string(pem.EncodeToMemory(&pem.Block{
			Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key),
		})),
		webhookSecret: rand.Text(),
	}
	app := fakegithub.App{ID: AppID, Slug: "previewbot", Key: &key.PublicKey, WebhookSecret: w.webhookSecret}
	if w.GitHub, err = fakegithub.Start(ctx, app, w.Tap); err != nil {
		return nil, err
	}
	w.Google, err = fakegoogle.Start(ctx, fakegoogle.Project{ID: Project, Number: ProjectNumber, Region: Region}, w.Tap)
	if err != nil {
		return nil, errors.Join(err, w.GitHub.Close())
	}
	// The Terraform module makes these grants.
	w.Google.GrantSecretPrefix(RuntimeAccount, "previewbot-own-")
	w.Google.GrantSecretPrefix(ForkAccount, "previewbot-fork-")
	w.Installation = w.GitHub.Install(Owner)
	w.Repo = w.Installation.AddRepo(RepoName)
	return w, nil
}

// Close stops the stand-ins and their containers. Call it once.
func (w *World) Close() error {
	w.Tap.Close()
	return errors.Join(w.GitHub.Close(), w.Google.Close())
}

// Env returns the settings, as NAME=value, that point a bot at this world and
// nowhere else. It leaves out the ledger and the address to listen on.
func (w *World) Env() []string {
	return []string{
		"BOT_GITHUB_API_URL=" + w.GitHub.URL(),
		"BOT_GITHUB_APP_ID=" + strconv.Itoa(AppID),
		"BOT_GITHUB_PRIVATE_KEY=" + w.key,
		"BOT_GITHUB_WEBHOOK_SECRET=" + w.webhookSecret,
		"BOT_GITHUB_WRITES_PER_MINUTE=6000",
		"BOT_OWNERS=" + Owner,
		"BOT_EMULATOR_HOST=" + w.Google.Host(),
		"BOT_PROJECT=" + Project,
		"BOT_PROJECT_NUMBER=" + ProjectNumber,
		"BOT_REGION=" + Region,
		"BOT_RUN_WRITES_PER_MINUTE=6000",
		"BOT_RUNTIME_SERVICE_ACCOUNT=" + RuntimeAccount,
	}
}

// Credentials returns the strings that must never be logged or published: the
// webhook secret, a line of the App's key, and every token so far.
func (w *World) Credentials() []string {
	return append(w.GitHub.Credentials(), w.webhookSecret, strings.Split(w.key, "\n")[10])
}
