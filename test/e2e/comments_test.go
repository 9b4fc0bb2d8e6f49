package e2e

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func badGateway() *wire.Reply { return fakegithub.Refusal(http.StatusBadGateway, "Server Error") }

func TestOnlyAFirstLineApprovesAFork(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.setDefaultConfig(backend().Config)
		h.serve(forksRun)
		pull := h.openFork(backend())
		echo := regexp.MustCompile("<!--.*?-->|```\\w*|</?sub>|[`*#]").ReplaceAllString(h.await(pull, "waiting").Body, "")
		pull.Comment(fakegithub.Maintainer, "Do not run it.\r\n\r\n"+echo)
		h.refusedCommand(pull, fakegithub.Maintainer, "Should I type this?\n/preview approve "+pull.Head(),
			"on the first line")
		h.settle(pull)
		h.checkCalls(fakegoogle.CreateService, 0)
		h.acceptedCommand(pull, "/preview approve "+pull.Head()+"\r\n\r\n"+echo)
		h.await(pull, "ready")

		h.refusedCommand(pull, fakegithub.Maintainer, "/preview stop api", "does not take `api`")
		h.checkCalls(fakegoogle.DeleteService, 0)
	})
}

func TestALostCommandActsOnce(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		bot := h.serve(sweepOften)
		pull := h.open(number, backend())
		h.await(pull, "ready")
		h.dropWebhooks()
		mend := h.Tap.Inject(wire.Fault{Op: fakegithub.ListRepoComments, Refuse: badGateway()})
		pull.EditComment(pull.Comment(fakegithub.Maintainer, "Nice"), "someone", "/preview stop")
		h.push(pull, backend())
		h.await(pull, "ready")
		mend()

		h.acceptedCommand(pull, "/preview redeploy")
		h.awaitChecks(pull.Head(), "success", "success")
		h.awaitSweeps(2)
		bot.Kill()
		h.loseLedger()
		reads := len(h.Tap.Calls(fakegithub.GetPermission))
		h.serve(sweepOften)
		h.awaitSweeps(4)
		h.checkCalls(fakegithub.GetPermission, reads)
		h.checkCalls(fakegithub.CreateReaction, 1)
		h.checkCalls(fakegoogle.DeleteService, 0)
	})
}

func TestStrangersCostFewReads(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		h.acceptedCommand(pull, "/preview extend")
		for range 10 {
			h.command(pull, "visitor", "/preview stop", "confused")
		}
		for n := range 100 {
			pull.Comment("visitor", "/preview stop")
			pull.Comment("visitor-"+strconv.Itoa(n), "/preview stop")
		}
		h.acceptedCommand(pull, "/preview stop")
		h.await(pull, "removed")
		// The maintainer twice, the visitor ten times, and at most 29 other strangers.
		if reads := len(h.Tap.Calls(fakegithub.GetPermission)); reads > 41 {
			h.t.Errorf("%d permission reads, want at most 41", reads)
		}
	})
}

func TestAnUnknownPermissionHoldsUpNobodyElse(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.Repo.Grant("stuck-0", "maintain")
		h.serve()
		pull := h.open(number, backend())
		h.await(pull, "ready")
		aboutStuck := func(c wire.Call) bool { return strings.Contains(c.Path, "/collaborators/stuck-") }
		mend := h.Tap.Inject(wire.Fault{Match: aboutStuck, Refuse: badGateway()})
		pull.Comment("stuck-0", "/preview deploy")
		for n := range 60 {
			pull.Comment("stuck-"+strconv.Itoa(1+n%5), "/preview help")
		}
		h.acceptedCommand(pull, "/preview extend")
		if out, err := h.Run(h.t.Context(), h.program, "destroy", "acme/shop#69"); err != nil {
			h.t.Fatalf("destroy: %v: %s", err, out)
		}
		h.awaitServices()

		// The deploy command came before the destroy, so it does not undo the destroy.
		mend()
		h.until("the deploy is acknowledged", func() bool {
			h.settle(pull)
			return len(pull.Comments()[1].Reactions) > 0
		})
		h.settle(pull)
		h.checkCalls(fakegoogle.CreateService, 1)
	})
}

func TestAnEditedCommentIsPutBack(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend())
		body := h.await(pull, "ready").Body
		for _, edited := range []string{"Use the test login.\n\n" + body, "No marker is left."} {
			pull.EditComment(pull.AppComments()[0].ID, fakegithub.Maintainer, edited)
			h.until("the comment is put back", func() bool { return sandbox.ReportOn(pull).Body == body })
			h.checkCalls(fakegithub.CreateComment, 1)
		}
	})
}
