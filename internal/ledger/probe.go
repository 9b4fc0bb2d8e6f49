package ledger

import (
	"context"
	"errors"
)

// Probe is the newest test of whether tasks reach the bot.
type Probe struct {
	Nonce   string `json:"nonce,omitempty"`
	Arrived bool   `json:"arrived,omitempty"`
	// Refusal says what was wrong with the token of a task that arrived.
	Refusal string `json:"refusal,omitempty"`
}

// Probe returns the zero Probe if there has been none.
func (l *Ledger) Probe(ctx context.Context) (Probe, error) {
	sweep, _, err := l.tables.Sweeps.Get(ctx, sweepID)
	if errors.Is(err, ErrNotFound) {
		return Probe{}, nil
	}
	return sweep.Probe, err
}

// NoteProbe stores a probe. Anyone can cause a refusal, so one is stored only
// for the nonce that is awaited.
func (l *Ledger) NoteProbe(ctx context.Context, probe Probe) error {
	_, _, err := update(ctx, l, l.tables.Sweeps, sweepID, func(sweep *Sweep) (bool, error) {
		awaited := sweep.Probe == Probe{Nonce: probe.Nonce}
		sweep.Probe = probe
		return probe.Refusal == "" || awaited, nil
	})
	return err
}
