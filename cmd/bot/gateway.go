package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/github"
	"github.com/previewbot/previewbot/internal/logging"
	"github.com/previewbot/previewbot/internal/settings"
	"github.com/previewbot/previewbot/internal/signin"
)

type gatewayCmd struct {
	Settings string `env:"BOT_GATEWAY" placeholder:"JSON" help:"The preview and its routes, as the bot writes them. Required."`
	listenFlag
	EmulatorHost string `env:"BOT_EMULATOR_HOST" placeholder:"HOST:PORT" help:"Ask here for ID tokens, and send every route's requests here, in plain text."`
}

func (c *gatewayCmd) Run(ctx context.Context) error {
	preview, err := gateway.Parse(c.Settings)
	if err != nil {
		return fmt.Errorf("BOT_GATEWAY %w", err)
	}
	proxy, err := gateway.New(gateway.Options{
		Gateway:      preview,
		IDTokens:     gcp.NewIDTokens(c.EmulatorHost),
		EmulatorHost: c.EmulatorHost,
		Now:          now,
		Log:          logging.New(os.Stderr, slog.LevelInfo),
	})
	if err != nil {
		return fmt.Errorf("BOT_GATEWAY cannot be used: %w", err)
	}
	listener, err := c.listen()
	if err != nil {
		return err
	}
	return proxy.Serve(ctx, listener)
}

// newSignIn returns nil where sign-in is off.
func newSignIn(bot *settings.Bot, app *app) (*signin.Service, error) {
	if !bot.SignsIn() {
		return nil, nil
	}
	site, err := github.SiteOf(bot.GitHubAPIURL)
	if err != nil {
		return nil, fmt.Errorf("BOT_GITHUB_API_URL %w", err)
	}
	credentials := bot.Credentials()
	return signin.New(signin.Options{
		URL:          bot.URL,
		Site:         string(site),
		ClientID:     credentials.ClientID,
		ClientSecret: credentials.ClientSecret,
		AppKey:       []byte(credentials.PrivateKey),
		GitHub:       app.github,
		Ledger:       app.ledger,
		Now:          now,
		Log:          app.manager.Log,
	})
}
