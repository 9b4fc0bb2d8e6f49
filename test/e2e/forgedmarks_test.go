package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
	"github.com/previewbot/previewbot/internal/spec"
)

// A build can push an image with any name to its repository. So it can forge the marks of any pull request.
func TestForgedImageNamesCauseNoCommentAndAreNotAskedAfterForEver(t *testing.T) {
	const absent, closed = 404, 7
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowBuilds()
		h.dropWebhooks()
		old := h.open(closed, backend())
		old.Close()
		buildEnv := spec.BuildEnv{
			Place: spec.Place{Project: sandbox.Project, Region: sandbox.Region}, Account: sandbox.BuildAccount,
		}
		forge := func(number int) string {
			image := buildEnv.Image(spec.Owner{App: sandbox.AppID, Repo: h.Repo.ID(), Number: number}.Mark("backend"))
			_, err := h.Google.PushImage(spec.ImagePath(image)+":forged", fakegoogle.Image{})
			h.must(err)
			return image.Name
		}
		reads := func() int {
			return len(h.Tap.Where(func(c wire.Call) bool {
				return c.Op == fakegithub.GetPull && strings.HasSuffix(c.Path, "/404")
			}))
		}
		forge(closed)
		unproven := forge(absent)
		h.serve(sweepOften)
		h.until("the bot has asked again after the pull request", func() bool { return reads() > 2 })
		// A 404 does not count as closed.
		h.until("only the closed pull request's image is gone", func() bool {
			return slices.Equal(h.Google.Packages(), []string{unproven})
		})

		h.editRecord(absent, func(p *ledger.Preview) { p.Delay.Since = p.Delay.Since.Add(-time.Hour) })
		h.awaitNoWorkLeft()
		h.awaitSweeps(2)
		before := reads()
		h.awaitSweeps(3)
		checkEqual(t, "the reads after it was given up", reads()-before, 0)
		h.editRecord(absent, func(p *ledger.Preview) {
			checkEqual(t, "when it is next due", ledger.Earliest(p.DeployDue, p.ReportDue), time.Time{})
		})
		for _, call := range h.Tap.Calls(fakegithub.CreateComment, fakegithub.CreateCheckRun, fakegithub.CreateDeployment) {
			t.Errorf("a forged name made the bot speak: %v", call)
		}
	})
}
