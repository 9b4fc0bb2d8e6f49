package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/previewbot/previewbot/internal/driver"
	"github.com/previewbot/previewbot/internal/logging"
	"github.com/previewbot/previewbot/internal/server"
	"github.com/previewbot/previewbot/internal/settings"
	"github.com/previewbot/previewbot/internal/webhook"
)

type serveCmd struct {
	Listen   string     `env:"BOT_LISTEN" placeholder:"ADDRESS" help:"Address to listen on. The default is :$$PORT, else :8080."`
	LogLevel slog.Level `env:"BOT_LOG_LEVEL" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`
	settings.Bot
}

func (c *serveCmd) Run(ctx context.Context) error {
	options, err := c.Load()
	if err != nil {
		return err
	}
	log := logging.New(os.Stderr, c.LogLevel)
	book, closeLedger, err := openLedger(ctx, c.Store)
	if err != nil {
		return err
	}
	defer closeLedger()
	app, err := wire(ctx, &c.Bot, options, book, log)
	if err != nil {
		return err
	}

	queue := driver.NewLocal(driver.Work{Manager: app.manager, Operations: app.google.Run, Log: log})
	hooks, err := webhook.NewHandler(webhook.Options{
		Secrets: []string{c.GitHubWebhookSecret}, App: options.App, Owners: options.Owners, Ledger: book, Queue: queue, Log: log,
	})
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("POST /webhook", hooks)

	listener, err := net.Listen("tcp", cmp.Or(c.Listen, ":"+cmp.Or(os.Getenv("PORT"), "8080")))
	if err != nil {
		return fmt.Errorf("BOT_LISTEN cannot be used: %w", err)
	}
	return server.Serve(ctx, listener, routes, queue.Run, log)
}
