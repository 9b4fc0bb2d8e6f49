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
		// The bot is paused during a sweep and during a pass. The pass has read the first commit,
		// and has seen that there is no service.
		sweeping, releaseSweep := h.hold(fakegoogle.ListServices)
		arrived, release := h.hold(fakegoogle.GetManifest)
		paused := h.serve("BOT_LEASE=3s")
		pull := h.open(number, backendWithSHA())
		sweeping()
		arrived()
		h.must(paused.Signal(syscall.SIGSTOP))
		releaseSweep()
		release()

		successor := h.serve(sweepOften)
		h.push(pull, backendWithSHA())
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

// The leases last longer than waitTimeout, so the next bot can continue only if the first bot released them.
func TestSIGTERMReleasesLeasesAndExitsZero(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		sweeping, _ := h.hold(fakegoogle.ListServices)
		creating, _ := h.hold(fakegoogle.CreateService)
		bot := h.serve("BOT_LEASE=10m")
		pull := h.open(1, backendWithSHA())
		sweeping()
		creating()
		h.terminate(bot)

		unannounced := h.open(2, backendWithSHA())
		h.serve(sweepOften)
		h.awaitServing(pull)
		h.awaitServing(unannounced)
	})
}
