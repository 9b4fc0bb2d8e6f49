package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	random "math/rand/v2"
	"os"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/driver"
	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/github"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/firestore"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/settings"
)

// now drops the monotonic reading, so that a time compares the same before and
// after it is stored.
func now() time.Time { return time.Now().UTC().Round(0) }

func openLedger(ctx context.Context, store settings.Store) (_ *ledger.Ledger, closeLedger func(), err error) {
	var backend ledger.Backend
	if kind, where := store.Where(); kind == "firestore" {
		backend, err = firestore.Open(ctx, cmp.Or(store.FirestoreProject, store.Project), store.FirestoreDatabase, where)
	} else {
		backend, err = sqlite.Open(ctx, where)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("BOT_LEDGER cannot be opened: %w", err)
	}
	return ledger.New(ledger.TablesOn(backend), now), func() { _ = backend.Close() }, nil
}

// openExistingLedger does not answer a mistyped path with a new, empty ledger.
func openExistingLedger(ctx context.Context, store settings.Store) (_ *ledger.Ledger, closeLedger func(), _ error) {
	if err := store.Check(); err != nil {
		return nil, nil, err
	}
	if kind, path := store.Where(); kind == "sqlite" {
		if _, err := os.Stat(path); err != nil {
			return nil, nil, fmt.Errorf("BOT_LEDGER must name the ledger that `bot serve` uses: %w", err)
		}
	}
	return openLedger(ctx, store)
}

// app is the manager with all its adapters.
type app struct {
	manager *preview.Manager
	google  *gcp.Clients
	github  *github.Client
}

func wire(ctx context.Context, bot *settings.Bot, options preview.Settings, book *ledger.Ledger, log *slog.Logger) (*app, error) {
	hub, err := github.New(github.Options{
		App: bot.GitHubAppID, Key: []byte(bot.GitHubPrivateKey), APIURL: bot.GitHubAPIURL, WritesPerMinute: bot.GitHubWritesPerMinute,
	})
	if err != nil {
		return nil, err
	}
	connection, err := gcp.Connect(bot.EmulatorHost)
	if err != nil {
		return nil, err
	}
	if options.Place.Number == "" {
		if options.Place.Number, err = connection.ProjectNumber(ctx, bot.Project); err != nil {
			return nil, fmt.Errorf("BOT_PROJECT_NUMBER is not set, and could not be looked up for %s: %w", bot.Project, err)
		}
	}
	google, err := gcp.NewClients(ctx, connection, options.Place, bot.RunWritesPerMinute)
	if err != nil {
		return nil, err
	}
	manager := preview.NewManager(options, preview.World{
		Ledger: book, GitHub: hub, Cloud: google.Cloud(), Parser: config.NewParser(),
		Replica: rand.Text(), Now: now, Random: random.Float64, Repeat: driver.Repeat, Log: log,
	})
	return &app{manager: manager, google: google, github: hub}, nil
}
