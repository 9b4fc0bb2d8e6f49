package sqlite

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
)

// change is a statement that changes one row if its condition holds.
type change struct {
	statement string
	args      []any
	// abandoned is closed once the writer has stopped waiting.
	abandoned <-chan struct{}
	// err may be read once done is closed.
	err  error
	done chan struct{}
}

// write returns once the change is on disk. Changes that arrive during one sync
// share the next: whichever of their writers gets the turn commits them all.
func (b *Backend) write(ctx context.Context, statement string, args ...any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	own := &change{statement: statement, args: args, abandoned: ctx.Done(), done: make(chan struct{})}
	b.mu.Lock()
	b.waiting = append(b.waiting, own)
	b.mu.Unlock()
	for turn := b.turn; ; turn = nil {
		select {
		case <-own.done:
			return own.err
		case <-ctx.Done():
			return ctx.Err()
		case turn <- struct{}{}:
			// The others' changes must not fail because this caller gives up, and
			// this caller must be able to give up while the file is locked.
			go b.commitWaiting(context.WithoutCancel(ctx))
		}
	}
}

func (b *Backend) commitWaiting(ctx context.Context) {
	b.mu.Lock()
	batch := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	err := b.use(ctx, func(f *file) error { return f.commit(ctx, batch) })
	for _, c := range batch {
		if err != nil {
			c.err = err
		}
		close(c.done)
	}
	<-b.turn
}

func (f *file) commit(ctx context.Context, batch []*change) error {
	if len(batch) == 0 {
		return nil
	}
	tx, err := f.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, c := range batch {
		select {
		case <-c.abandoned:
			c.err = context.Canceled
			continue
		default:
		}
		result, err := tx.StmtContext(ctx, f.statements[c.statement]).ExecContext(ctx, c.args...)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); err != nil {
			return err
		} else if changed == 0 {
			c.err = ledger.ErrConflict
		}
	}
	return tx.Commit()
}
