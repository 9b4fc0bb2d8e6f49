// Package driver runs the manager's passes when they are due, and watches operations between passes. All lasting state
// is in the ledger. If the driver loses or repeats a request, only the speed changes.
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
	"github.com/previewbot/previewbot/internal/preview/sweep"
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

func (w Work) pass(ctx context.Context, key ledger.Key) (_ []schedule.Next, ran bool, err error) {
	defer recoverAsError(&err)
	return w.Manager.Pass(ctx, key)
}

func (w Work) sweep(ctx context.Context, minGap time.Duration) (_ sweep.Swept, err error) {
	defer recoverAsError(&err)
	return w.Manager.Sweep(ctx, minGap)
}

// recoverAsError turns a panic into an error, so that a panic in one pull request does not stop the others.
func recoverAsError(err *error) {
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
