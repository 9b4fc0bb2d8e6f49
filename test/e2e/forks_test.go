package e2e

import (
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

const forksRun = "BOT_FORK_SERVICE_ACCOUNT=" + sandbox.ForkAccount

func (h *harness) openFork(change sandbox.Change) *fakegithub.Pull {
	h.t.Helper()
	return h.propose(fakegithub.Proposal{Number: number, Author: "visitor", Fork: true}, change)
}

func TestApprovalCoversOneCommitWithNoPrivileges(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.policy("rules:\n  - {repositories: [acme/*], secrets: [preview-*], service_accounts: [svc-*], networks: " +
			"[acme-*]}\n")
		h.setDefaultConfig(backend("env: {FROM: main}", "secrets: {DB: preview-db}", "vpc: {connector: acme-vpc}",
			"service_account: svc-api@"+sandbox.Project+".iam.gserviceaccount.com",
			"cloud_sql: ['"+sandbox.Project+":us-central1:acme-db']").Config)
		h.serve(forksRun)
		pull := h.openFork(backend("env: {FROM: fork}"))
		approved := pull.Head()
		checkContains(t, h.await(pull, "waiting").Body, "/preview approve "+approved)
		h.refusedCommand(pull, "visitor", "/preview approve "+approved, "needs write access")
		h.refusedCommand(pull, fakegithub.Maintainer, "/preview approve "+approved[:7], "full 40-character SHA")
		h.refusedCommand(pull, fakegithub.Maintainer, "/preview deploy", "needs approval first")
		h.Repo.Rerun(h.awaitChecks(approved, "action_required"), fakegithub.Maintainer)
		h.awaitChecks(approved, "action_required", "action_required")
		h.checkCalls(fakegoogle.CreateService, 0)

		h.acceptedCommand(pull, "/preview approve "+approved)
		h.awaitChecks(approved, "action_required", "action_required", "success")
		revision := h.Google.Serving(backendID)
		checkEqual(t, "the account", revision.GetServiceAccount(), sandbox.ForkAccount)
		checkEqual(t, "the variables", env(h.container(backendID)), map[string]string{"FROM": "main"})
		checkEqual(t, "the network", revision.GetVpcAccess(), nil)
		checkEqual(t, "the number of volumes", len(revision.GetVolumes()), 0)

		h.push(pull, backend())
		checkContains(t, h.await(pull, "waiting").Body, "/preview approve "+pull.Head(), approved[:7], runURL(backendID))
		h.refusedCommand(pull, fakegithub.Maintainer, "/preview approve "+approved, "is not the head")
		h.checkCalls(fakegoogle.UpdateService, 0)

		pull.DeleteFork()
		h.awaitServices()
		h.checkCalls(fakegithub.CreateDeployment, 0)
	})
}

func TestRerunOfAForksSuiteKeepsTheApprovedImage(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.setDefaultConfig(backend().Config)
		h.serve(forksRun)
		pull := h.openFork(backend())
		h.awaitChecks(pull.Head(), "action_required")
		h.acceptedCommand(pull, "/preview approve "+pull.Head())
		h.awaitChecks(pull.Head(), "action_required", "success")
		image := h.container(backendID).GetImage()

		_, err := h.Google.PushImage(sandbox.ImageRef("backend", pull.Head()), fakegoogle.Image{})
		h.must(err)
		h.Repo.RerunSuite(pull.Head(), "ghost")
		h.awaitChecks(pull.Head(), "action_required", "success", "success")
		h.checkCalls(fakegoogle.UpdateService, 1)
		checkEqual(t, "the image", h.container(backendID).GetImage(), image)
	})
}

func TestApprovalNeedsAForkAccount(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.setDefaultConfig(backend().Config)
		h.serve()
		pull := h.openFork(backend())
		h.awaitChecks(pull.Head(), "skipped")
		h.refusedCommand(pull, fakegithub.Maintainer, "/preview approve "+pull.Head(),
			"The operator has not set Previewbot up")
		h.checkCalls(fakegoogle.CreateService, 0)
	})
}
