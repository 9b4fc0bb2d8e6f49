package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
)

// withQueue puts bots that start later in queue mode, if on is true.
func (h *harness) withQueue(on bool) *harness {
	if on {
		h.program.Env = append(h.program.Env, sandbox.QueueEnv()...)
	}
	return h
}

// queueHarness returns a harness for a parallel test of queue mode. It needs no emulator.
func queueHarness(t *testing.T) *harness {
	t.Parallel()
	return onSQLite(t).withQueue(true)
}

// connectQueue connects a bot in queue mode to Cloud Tasks and Cloud Scheduler, as a real deployment would.
func (h *harness) connectQueue(bot *sandbox.Bot, env []string) {
	if !slices.Contains(env, "BOT_QUEUE="+sandbox.Queue) {
		return
	}
	interval := 5 * time.Minute
	for _, setting := range env {
		if text, found := strings.CutPrefix(setting, "BOT_SWEEP_INTERVAL="); found {
			var err error
			interval, err = time.ParseDuration(text)
			h.must(err)
		}
	}
	if h.unschedule != nil {
		h.unschedule()
	}
	var ctx context.Context
	ctx, h.unschedule = context.WithCancel(h.t.Context())
	h.ConnectQueue(ctx, bot, interval)
}
