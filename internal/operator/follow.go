package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/driver"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/control"
)

// pollGap is the time between reads of one record, and pollCost is what each
// further record adds to it.
const (
	pollGap  = 250 * time.Millisecond
	pollCost = 20 * time.Millisecond
)

// outcome reports whether there is no more to wait for in a record that is
// between passes, and if so, whether it ended badly.
type outcome func(*ledger.Record) (over bool, _ error)

// follow runs the records' passes as one more replica, and prints each change,
// until all are over. It reads the ledger, since the server may run any pass.
func (c Console) follow(ctx context.Context, keys []ledger.Key, check outcome) error {
	passes := driver.NewLocal(*c.Work)
	working, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { passes.RunWoken(working) })
	defer running.Wait()
	defer stop()

	var failures []error
	printed := map[ledger.Key]string{}
	for len(keys) > 0 && ctx.Err() == nil {
		var left []ledger.Key
		for _, key := range keys {
			record, err := c.Ledger.Get(ctx, key)
			line := fmt.Sprintf("%s cannot be read: %v", key, err)
			over, failure := errors.Is(err, ledger.ErrUnreadable), err
			if err == nil {
				line = progress(&record)
				if !record.Woken() && record.Lease.Holder == "" {
					over, failure = check(&record)
				}
			}
			settled := over || record.Lease.Holder == ""
			if settled && line != printed[key] && ctx.Err() == nil {
				printed[key] = line
				_, _ = fmt.Fprintln(c.Out, plain(line)) // The work matters more than its progress.
			}
			if over {
				failures = append(failures, failure)
				continue
			}
			passes.Wake(ctx, key)
			left = append(left, key)
		}
		if keys = left; len(keys) > 0 {
			pause(ctx, pollGap+pollCost*time.Duration(len(keys)))
		}
	}
	if len(keys) > 0 {
		failures = append(failures, fmt.Errorf(
			"stopped waiting with %d unfinished (%w); the server's next sweep carries on", len(keys), context.Cause(ctx)))
	}
	return errors.Join(failures...)
}

func progress(record *ledger.Record) string {
	if record.Key.IsRepository() {
		return cacheProgress(record)
	}
	view := control.ViewOf(record)
	return fmt.Sprintf("%s: %s. %s", view.Name(), view.State, strings.Join(view.Why(), " "))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
