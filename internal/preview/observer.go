package preview

import (
	"context"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// stuckAfter is how long a teardown may fail before the operator is alerted.
const stuckAfter = 30 * time.Minute

// Observer is told when a pass or a sweep begins, and through the function that
// it returns, how it ended. It changes nothing that it is shown.
type Observer interface {
	Pass(ctx context.Context, before *ledger.Record) (context.Context, func(after *ledger.Preview))
	// Sweep's records are nil if the ledger could not be listed.
	Sweep(ctx context.Context) (context.Context, func(result ledger.SweepResult, records []ledger.Record))
}

type unobserved struct{}

func (unobserved) Pass(ctx context.Context, _ *ledger.Record) (context.Context, func(*ledger.Preview)) {
	return ctx, func(*ledger.Preview) {}
}

func (unobserved) Sweep(ctx context.Context) (context.Context, func(ledger.SweepResult, []ledger.Record)) {
	return ctx, func(ledger.SweepResult, []ledger.Record) {}
}

// Stuck reports whether a teardown needs the operator: it has been failing for
// long, or its hook was given up.
func Stuck(record *ledger.Record, now time.Time) bool {
	failing := record.Verdict.Reason.Removes() && record.Owns() && record.Delay.Cloud && now.Sub(record.Delay.Since) > stuckAfter
	return failing || record.Hooks.Left != nil
}
