package main

import (
	"context"
	"errors"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/settings"
)

type listCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
	settings.Store
}

func (c *listCmd) Run(ctx context.Context) error {
	store, closeLedger, err := openExistingLedger(ctx, c.Store)
	if err != nil {
		return err
	}
	defer closeLedger()
	records, err := store.List(ctx)
	if err != nil && !errors.Is(err, ledger.ErrUnreadable) {
		return err
	}
	if c.JSON {
		return errors.Join(err, operator.WriteJSON(stdout(), operator.Previews(records)))
	}
	return errors.Join(err, operator.WriteTable(stdout(), operator.Previews(records)))
}
