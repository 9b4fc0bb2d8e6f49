package e2e

import (
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func TestReplicasThatAllHearEveryEventActOnce(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		bots := []*sandbox.Bot{h.serve(sweepOften), h.serve(sweepOften), h.serve(sweepOften)}
		tellAll := func() {
			deliveries := h.GitHub.Deliveries()
			for _, bot := range bots {
				h.GitHub.SetWebhookURL(bot.URL + "/webhook")
				h.GitHub.Deliver(deliveries[len(deliveries)-1])
			}
		}
		var pulls []*fakegithub.Pull
		for n := range 5 {
			pulls = append(pulls, h.open(n+1, backendWithSHA()))
			tellAll()
		}
		for _, pull := range pulls {
			h.awaitServing(pull)
			pull.Close()
			tellAll()
		}
		for _, pull := range pulls {
			h.await(pull, "removed")
		}
		h.awaitNothingLeft()
		h.checkCalls(fakegoogle.CreateService, len(pulls))
		h.checkCalls(fakegithub.CreateComment, len(pulls))
		h.checkNoConflicts()
	})
}

func TestOneReplicaSweepsAtATime(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		arrived, release := h.hold(fakegoogle.ListServices)
		h.serve(sweepOften)
		arrived()
		h.serve(sweepOften)
		h.awaitServing(h.open(number, backendWithSHA()))
		h.checkCalls(fakegoogle.ListServices, 1)
		release()
		h.awaitSweeps(2)
	})
}
