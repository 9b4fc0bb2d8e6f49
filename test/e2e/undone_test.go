package e2e

import (
	"testing"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

func TestUndoneChangesAreToldUntilTheNextPush(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		bot := h.serve()
		pull := h.open(number, backendWithSHA())
		h.awaitServing(pull)
		h.acceptedCommand(pull, "/preview stop")
		h.await(pull, "removed")
		h.acceptedCommand(pull, "/preview deploy")
		checkLacks(t, h.awaitServing(pull).Body, "by hand")

		h.must(h.Google.Edit(backendID, func(s *runpb.Service) {
			s.Template.Containers[0].Env[0].Values = &runpb.EnvVar_Value{Value: "debug"}
			s.Template.Scaling.MaxInstanceCount = 50
		}))
		h.awaitRollout(backendID)
		h.sendNoOpEvent(pull)
		body := h.awaitText(pull, "changed `env` and `max_instances` of **backend** by hand")
		checkContains(t, body, "edit `.github/preview.yaml`")
		h.awaitServing(pull)

		h.must(h.Google.Delete(backendID))
		h.awaitServices()
		h.sendNoOpEvent(pull)
		h.awaitText(pull, "deleted **backend** by hand")
		checkContains(t, h.awaitServing(pull).Body, "`max_instances`")
		h.checkSteady(pull)

		h.push(pull, backendWithSHA())
		checkLacks(t, h.awaitServing(pull).Body, "by hand")
		h.must(h.Google.Delete(backendID))
		h.awaitServices()
		h.sendNoOpEvent(pull)
		checkLacks(t, h.awaitText(pull, "deleted **backend** by hand"), "`max_instances`")
		h.awaitServing(pull)

		h.stop(bot, pull)
		h.loseLedger()
		edits := len(h.Tap.Calls(fakegithub.EditComment))
		h.serve()
		h.settle(pull)
		h.checkCalls(fakegithub.EditComment, edits)
	})
}
