package ledger

import (
	"context"
	"errors"
)

// ServerSettings returns what SetServerSettings last stored, or "".
func (l *Ledger) ServerSettings(ctx context.Context) (string, error) {
	sweep, _, err := l.tables.Sweeps.Get(ctx, sweepID)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDamaged) {
		return "", nil
	}
	return sweep.Settings, err
}

// SetServerSettings stores a hash of the server's settings, if it has changed.
func (l *Ledger) SetServerSettings(ctx context.Context, settings string) error {
	_, _, err := update(ctx, l, l.tables.Sweeps, sweepID, func(sweep *Sweep) (bool, error) {
		changed := sweep.Settings != settings
		sweep.Settings = settings
		return changed, nil
	})
	return err
}
