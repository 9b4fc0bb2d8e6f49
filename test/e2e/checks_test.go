package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// awaitChecks waits until a commit has exactly these check runs, oldest first, and returns the newest run.
// A run is given by its conclusion, or by its status if it has no conclusion.
func (h *harness) awaitChecks(sha string, want ...string) fakegithub.CheckRun {
	h.t.Helper()
	var runs []fakegithub.CheckRun
	h.until(fmt.Sprintf("the checks of %s are %q", sha, want), func() bool {
		runs = h.Repo.CheckRuns(sha)
		return slices.EqualFunc(runs, want, func(run fakegithub.CheckRun, want string) bool {
			return run.Name == "Preview" && (run.Conclusion == want || run.Status == want)
		})
	})
	return runs[len(runs)-1]
}

// awaitDeployments waits until the deployments, oldest first, are in these states.
func (h *harness) awaitDeployments(want ...string) []fakegithub.Deployment {
	h.t.Helper()
	h.until(fmt.Sprintf("the deployments are %q", want), func() bool {
		return slices.EqualFunc(h.Repo.Deployments(), want, func(d fakegithub.Deployment, want string) bool {
			return len(d.Statuses) > 0 && d.Statuses[len(d.Statuses)-1].State == want
		})
	})
	return h.Repo.Deployments()
}

// propose opens a pull request with a change as its head.
func (h *harness) propose(proposal fakegithub.Proposal, change sandbox.Change) *fakegithub.Pull {
	h.t.Helper()
	var err error
	proposal.Head, err = h.Commit(h.Repo, change)
	h.must(err)
	return h.Repo.Open(proposal)
}

func (h *harness) setDefaultConfig(config string) {
	h.Repo.SetBranch(fakegithub.DefaultBranch, h.Repo.Commit(fakegithub.Files{sandbox.ConfigPath: config}))
}

// withTopLevel adds top-level settings to a change's config.
func withTopLevel(change sandbox.Change, settings string) sandbox.Change {
	change.Config += settings + "\n"
	return change
}

func TestEveryCommitEndsInACompletedCheck(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.setDefaultConfig(backend().Config)
		h.serve()
		unconfigured := h.open(1, sandbox.Change{})

		pull := h.open(number, sandbox.Change{Config: backend().Config})
		imageless := pull.Head()
		h.awaitChecks(imageless, "in_progress")
		h.push(pull, backendThat(fakegoogle.FailsProbe))
		checkContains(t, h.awaitChecks(pull.Head(), "failure").Output.Title, "startup probe")
		h.awaitChecks(imageless, "neutral")

		h.push(pull, backend())
		checkContains(t, h.awaitChecks(pull.Head(), "success").Output.Summary, runURL(backendID))
		h.push(pull, sandbox.Change{Config: backend().Config})
		h.awaitChecks(pull.Head(), "in_progress")
		pull.Close()
		h.awaitChecks(pull.Head(), "skipped")

		checkContains(t, h.awaitChecks(unconfigured.Head(), "skipped").Output.Summary, sandbox.ConfigPath)
		checkEqual(t, "comments where there is no config", len(unconfigured.Comments()), 0)
	})
}

func TestMergeQueuePassesWithoutAPreview(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		first, second := h.Repo.Commit(fakegithub.Files{"a": "1"}), h.Repo.Commit(fakegithub.Files{"a": "2"})
		h.Repo.Enqueue(first)
		h.awaitChecks(first, "success")
		h.Repo.Enqueue(first)
		h.Repo.Enqueue(second)
		h.awaitChecks(second, "success")
		h.checkCalls(fakegithub.CreateCheckRun, 2)
		h.checkCalls(fakegoogle.CreateService, 0)
	})
}

func TestSweepMakesUpForAMissedMergeGroup(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.dropWebhooks()
		h.serve(sweepOften)
		pull := h.open(number, backendThat(fakegoogle.FailsProbe))
		h.awaitChecks(pull.Head(), "failure")

		group := h.Repo.Commit(fakegithub.Files{"a": "1"})
		h.Repo.Enqueue(pull.Head()) // No group is ever a pull request's own head.
		h.Repo.Enqueue(group)
		h.awaitChecks(group, "success")
		listings := len(h.Tap.Calls(fakegithub.ListRefs))
		h.until("two more sweeps have seen the group", func() bool {
			return len(h.Tap.Calls(fakegithub.ListRefs)) >= listings+2
		})
		h.awaitChecks(pull.Head(), "failure")
		h.checkCalls(fakegithub.CreateCheckRun, 2)
	})
}

func TestRerunRedeploysOnceInANewRun(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backendThat(fakegoogle.FailsProbe))
		run := h.awaitChecks(pull.Head(), "failure")
		_, err := h.Google.PushImage(sandbox.ImageRef("backend", pull.Head()), fakegoogle.Image{})
		h.must(err)

		h.Repo.Rerun(run, "ghost")
		h.awaitChecks(pull.Head(), "failure", "success")
		h.Repo.Rerun(run, "ghost")
		h.settle(pull)
		h.checkCalls(fakegoogle.UpdateService, 1)
	})
}

func TestOneDeploymentIsLiveAtATime(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, sandbox.Change{
			Config: "primary: web\nservices:\n" + entry("backend") + entry("web"),
			Images: sandbox.Images{"backend": {}, "web": {}},
		})
		first := h.awaitDeployments("success")[0]
		checkEqual(t, "the ref", first.Ref, pull.Head())
		checkEqual(t, "the link", first.Statuses[0].EnvironmentURL, runURL("web-gh-69"))
		checkEqual(t, "transient, production", []bool{first.Transient, first.Production}, []bool{true, false})

		h.push(pull, backendThat(fakegoogle.FailsProbe))
		h.await(pull, "failed")
		h.push(pull, backend())
		h.awaitDeployments("inactive", "success")
		h.checkSteady(pull)

		h.open(number+1, backend())
		checkEqual(t, "another pull request's environment",
			h.awaitDeployments("inactive", "success", "success")[2].Environment, first.Environment)
		pull.Close()
		h.awaitDeployments("inactive", "inactive", "success")
	})
}

func TestNoWaitPassesEarlyAndTheCommentTellsTheTruth(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		release := h.Google.HoldRollouts()
		pull := h.open(number, withTopLevel(backendThat(fakegoogle.FailsProbe), "wait: false"))
		h.awaitChecks(pull.Head(), "success")
		h.await(pull, "deploying")

		release()
		h.await(pull, "failed")
		h.settle(pull)
		h.awaitChecks(pull.Head(), "success")
		h.checkCalls(fakegithub.CreateDeployment, 0)
		pull.Close()
		h.awaitServices()
	})
}

func TestRefusedWritesHoldNothingUp(t *testing.T) {
	t.Parallel()
	for name, obstruct := range map[string]func(*harness, *fakegithub.Pull){
		"locked":   func(_ *harness, pull *fakegithub.Pull) { pull.Lock() },
		"archived": func(h *harness, _ *fakegithub.Pull) { h.Repo.Archive() },
		"no permission": func(h *harness, _ *fakegithub.Pull) {
			h.Tap.Inject(wire.Fault{
				Match:  func(c wire.Call) bool { return c.Write && toGitHub(c) },
				Refuse: fakegithub.Refusal(http.StatusForbidden, "Resource not accessible by integration"),
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(t *testing.T, h *harness) {
				h.serve()
				_, release := h.hold(fakegithub.GetPull)
				pull := h.open(number, backend())
				obstruct(h, pull)
				release()
				h.until("a comment is refused", func() bool { return len(h.Tap.Calls(fakegithub.CreateComment)) > 0 })
				h.awaitRollout(backendID)
				h.push(pull, backend("env: {ROUND: two}"))
				h.until("the push serves", func() bool { return env(h.container(backendID))["ROUND"] == "two" })
				pull.Close()
				h.awaitServices()
				checkEqual(t, "the number of comments", len(pull.Comments()), 0)
			})
		})
	}
}

func TestCommentComesAfterAnUnlockAndAfterItsDeletion(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		pull := h.open(number, backend())
		pull.Lock()
		h.serve()
		h.awaitChecks(pull.Head(), "success")
		h.awaitDeployments("success")
		pull.Unlock()
		deleted := h.await(pull, "ready")

		pull.DeleteCommentAs(fakegithub.Maintainer, deleted.ID)
		checkEqual(t, "the new comment", h.await(pull, "ready").Body, deleted.Body)
		h.checkSteady(pull)
		h.checkCalls(fakegithub.CreateDeployment, 1)
	})
}
