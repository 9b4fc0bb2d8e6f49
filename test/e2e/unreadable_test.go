package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func TestConfigThatGitHubKeepsRefusingRemovesNothing(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backendWithSHA())
		served := pull.Head()
		h.awaitServing(pull)

		const refusal = "Resource not accessible by integration"
		lift := h.Tap.Inject(wire.Fault{
			Op: fakegithub.GetContents, Refuse: fakegithub.Refusal(http.StatusForbidden, refusal),
		})
		h.push(pull, backendWithSHA())
		body := h.await(pull, "failed").Body
		checkContains(t, body, refusal, "The operator can fix this", runURL(backendID), served[:7])
		if strings.Contains(body, "needs a fix") {
			t.Errorf("the config is blamed:\n%s", body)
		}
		h.settle(pull)
		checkEqual(t, "the commit that serves", env(h.container(backendID))["COMMIT"], served)

		// The bot must not cache the refused read as the commit's config.
		lift()
		h.acceptedCommand(pull, "/preview redeploy")
		h.awaitServing(pull)
		h.checkCalls(fakegoogle.DeleteService, 0)
		h.checkNeverReported("removed")
	})
}
