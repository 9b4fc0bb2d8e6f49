package sqlite

import (
	"context"
	"database/sql"

	"github.com/previewbot/previewbot/internal/ledger"
)

// change is a statement that changes one row if its condition holds.
type change struct {
	statement *sql.Stmt
	args      []any
	// err may be read once done is closed.
	err  error
	done chan struct{}
}

// write returns once the change is on disk. Changes that arrive during one sync
// share the next: whichever of their writers gets the turn commits them all.
func (b *Backend) write(ctx context.Context, statement *sql.Stmt, args ...any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	own := &change{statement: statement, args: args, done: make(chan struct{})}
	b.mu.Lock()
	b.waiting = append(b.waiting, own)
	b.mu.Unlock()
	select {
	case <-own.done:
		return own.err
	case <-ctx.Done():
		return ctx.Err()
	case b.turn <- struct{}{}:
	}
	b.mu.Lock()
	batch := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	// The others' changes must not fail because this caller gives up.
	err := b.commit(context.WithoutCancel(ctx), batch)
	for _, c := range batch {
		if err != nil {
			c.err = err
		}
		close(c.done)
	}
	<-b.turn
	return own.err
}

func (b *Backend) commit(ctx context.Context, batch []*change) error {
	if len(batch) == 0 {
		return nil
	}
	tx, err := b.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, c := range batch {
		result, err := tx.StmtContext(ctx, c.statement).ExecContext(ctx, c.args...)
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
