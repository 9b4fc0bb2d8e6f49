package driver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// probeTimeout allows for a cold start and a few retries.
	probeTimeout = time.Minute
	pollGap      = 250 * time.Millisecond
)

// Probe sends a task, and returns nil once the bot has accepted its token and
// noted it in the ledger. It waits for a minute at most.
func Probe(ctx context.Context, tasks Tasks, store *ledger.Ledger) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	nonce := rand.Text()
	if err := store.NoteProbe(ctx, ledger.Probe{Nonce: nonce}); err != nil {
		return fmt.Errorf("write the ledger: %w", err)
	}
	if err := (task{Nonce: nonce}).send(ctx, tasks, probePath); err != nil {
		return fmt.Errorf("create a task: %w", err)
	}
	for sleep(ctx, pollGap) {
		switch probe, err := store.Probe(ctx); {
		case err != nil && ctx.Err() == nil:
			return fmt.Errorf("read the ledger: %w", err)
		case probe.Nonce != nonce || !probe.Arrived:
		case probe.Refusal != "":
			return errors.New("the task arrived, and the bot refused it: " + probe.Refusal)
		default:
			return nil
		}
	}
	return fmt.Errorf(
		"the task did not arrive; check that the queue is running, that BOT_URL leads to the bot, "+
			"and that the bot uses this ledger: %w",
		ctx.Err())
}
