//go:build unix

package e2e

import (
	"syscall"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// terminate sends SIGTERM, and checks that the bot exits with 0.
func (h *harness) terminate(bot *sandbox.Bot) {
	h.t.Helper()
	h.must(bot.Signal(syscall.SIGTERM))
	h.until("the bot exits", bot.Exited)
	checkEqual(h.t, "the exit code", bot.Wait(), 0)
}

func TestReplicaPausedPastItsLeaseChangesNothing(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		// It stops in a sweep, and in a pass that has read the first commit and seen
		// that there is no service.
		sweeping, releaseSweep := h.hold(fakegoogle.ListServices)
		arrived, release := h.hold(fakegoogle.GetManifest)
		paused := h.serve("BOT_LEASE=3s")
		pull := h.open(number, stamped())
		sweeping()
		arrived()
		h.must(paused.Signal(syscall.SIGSTOP))
		releaseSweep()
		release()

		successor := h.serve(sweepOften)
		h.push(pull, stamped())
		h.awaitServing(pull)
		h.settle(pull)
		h.terminate(successor)
		record, writes := h.previews(), len(h.Tap.Writes())

		// A bot that is told to stop first lets its passes end.
		h.must(paused.Signal(syscall.SIGCONT))
		h.terminate(paused)
		checkEqual(t, "the ledger", h.previews(), record)
		h.checkNoWritesSince(writes)
	})
}

// The leases outlast the test's patience, so the successor gets on only if they were released.
func TestSIGTERMReleasesLeasesAndExitsZero(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		sweeping, _ := h.hold(fakegoogle.ListServices)
		creating, _ := h.hold(fakegoogle.CreateService)
		bot := h.serve("BOT_LEASE=10m")
		pull := h.open(1, stamped())
		sweeping()
		creating()
		h.terminate(bot)

		unannounced := h.open(2, stamped())
		h.serve(sweepOften)
		h.awaitServing(pull)
		h.awaitServing(unannounced)
	})
}
