// Package driver runs the manager's passes when they are due, and watches
// operations in between. It keeps nothing that the ledger does not: whatever it
// loses or repeats only changes speed.
package driver

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/preview/schedule"
)

// Operations watches Google's long-running operations.
type Operations interface {
	// Await returns nil once the operation has ended.
	Await(ctx context.Context, name string) error
}

// Work is what a driver drives.
type Work struct {
	Manager    *preview.Manager
	Operations Operations
	Log        *slog.Logger
}

func (w Work) turn(ctx context.Context, key ledger.Key) (_ []schedule.Next, ran bool, err error) {
	defer contain(&err)
	return w.Manager.Pass(ctx, key)
}

func (w Work) sweep(ctx context.Context, rest time.Duration) (_ preview.Swept, err error) {
	defer contain(&err)
	return w.Manager.Sweep(ctx, rest)
}

// contain turns a panic into an error, so that one pull request that causes it
// does not stop the others.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

// Repeat is preview.World's Repeat in real time.
func Repeat(interval time.Duration, f func()) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				f()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
