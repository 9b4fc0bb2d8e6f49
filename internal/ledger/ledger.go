package ledger

import (
	"context"
	"time"
)

// Ledger reads and writes records on behalf of one replica.
type Ledger struct {
	tables Tables
	now    func() time.Time
}

// New returns a ledger that keeps its records in tables.
func New(tables Tables, now func() time.Time) *Ledger {
	return &Ledger{tables: tables, now: now}
}

// Get returns ErrNotFound for a pull request that has no record.
func (l *Ledger) Get(ctx context.Context, key Key) (Record, error) {
	record, _, err := l.tables.Records.Get(ctx, key.String())
	return record, err
}

// List returns every record but the tombstones. If some are unreadable it
// returns the others, with an error that wraps ErrUnreadable.
func (l *Ledger) List(ctx context.Context) ([]Record, error) {
	return l.tables.Records.List(ctx)
}

// Wake durably marks a pull request as due, and makes its record if need be.
func (l *Ledger) Wake(ctx context.Context, key Key, note Note) error {
	_, _, err := update(ctx, l.tables.Records, key.String(), func(record *Record) (bool, error) {
		record.Key = key
		return true, record.receive(note, l.now())
	})
	return err
}

// Purge drops the tombstones that have expired, and counts them.
func (l *Ledger) Purge(ctx context.Context) (int, error) {
	return l.tables.Records.Purge(ctx, l.now())
}
