package e2e

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func TestEachFailureIsDiagnosed(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		const locked = "svc-locked@" + sandbox.Project + ".iam.gserviceaccount.com"
		h.policy("rules:\n  - {repositories: [acme/*], secrets: [preview-*], service_accounts: [svc-*]}\n")
		h.Google.AddSecret("preview-closed", "value")
		h.Google.SetActAs(locked, false)
		h.Tap.Inject(wire.Fault{
			Op: fakegoogle.CreateService, Match: func(c wire.Call) bool { return strings.Contains(string(c.Body), "TOO_LARGE") },
			Refuse: fakegoogle.Refusal(codes.InvalidArgument,
				"Max instances must be set to 1 or fewer to set the requested total CPU."),
		})
		h.serve()
		for i, test := range []struct {
			change      sandbox.Change
			reason, fix string
		}{
			{backendThat(fakegoogle.FailsProbe), "failed the configured startup probe checks", "`startup_probe`"},
			{backendThat(fakegoogle.NeverListens, "port: 5000"), "PORT=5000", "`0.0.0.0:5000`"},
			{backendThat(fakegoogle.RunsOutOfMemory), "container ran out of memory", "`memory`, which is now `512Mi`"},
			{backendThat(fakegoogle.ImageVanishes), "not found", "Check `image`, and that CI pushes it"},
			{backendThat(fakegoogle.ImageUnreadable), "Service Agent must have permission", "roles/artifactregistry.reader"},
			{backend("secrets: {A: preview-absent}"), "preview-absent/versions/latest was not found", "under `secrets`"},
			{
				backend("secrets: {A: preview-closed}"),
				"secrets/preview-closed/versions/latest for Revision",
				"`" + sandbox.RuntimeAccount + "` needs",
			},
			{backend("service_account: " + locked), "actAs", "roles/iam.serviceAccountUser"},
			{backend("env: {TOO_LARGE: 1}"), "1 or fewer", "`max_instances`"},
		} {
			body := h.await(h.open(i+1, test.change), "failed").Body
			checkContains(t, body, test.reason, test.fix, "can fix this",
				"](https://console.cloud.google.com/", "project="+sandbox.Project)
		}

		h.Google.Switch(func(s *fakegoogle.Switches) { s.DomainRestricted, s.RequireInvokerIAM = true, true })
		checkContains(t, h.await(h.open(number, backend()), "failed").Body, "organisation policy", "`access: private`")
	})
}

func failsWithLogs(lines ...string) sandbox.Change {
	change := backend()
	change.Images["backend"] = fakegoogle.Image{Outcome: fakegoogle.FailsProbe, Logs: lines}
	return change
}

func TestLateLogsFollowTheFailureMasked(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.Repo.MakePrivate()
		h.Google.Switch(func(s *fakegoogle.Switches) { s.LogDelay, s.EmptyFirstLogPage = time.Hour, true })
		h.serve()
		pull := h.open(number, failsWithLogs("DB_PASSWORD=hunter2", "```", "panic: no database"))
		h.await(pull, "failed")
		h.until("the logs are looked for", func() bool { return len(h.Tap.Calls(fakegoogle.ListLogs)) > 1 })

		h.Google.Switch(func(s *fakegoogle.Switches) { s.LogDelay = 0 })
		checkContains(t, h.awaitText(pull, "panic: no database"), "````text\nDB_PASSWORD=***\n```\npanic: no database\n````")
		if strings.Contains(h.ledger()+strings.Join(h.GitHub.CommentHistory(), ""), "hunter2") {
			t.Error("a password from the logs was kept")
		}
	})
}

func TestAPublicRepositoryShowsLogsOnlyOnRequest(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		quiet := h.open(1, failsWithLogs("kept back"))
		h.await(quiet, "failed")
		h.awaitText(h.open(2, withTopLevel(failsWithLogs("asked for"), "logs: true")), "asked for")
		checkContains(t, h.await(quiet, "failed").Body, "`logs: true`")
		for _, call := range h.Tap.Calls(fakegoogle.ListLogs) {
			checkContains(t, string(call.Body), "backend-gh-2")
		}
	})
}

func TestAMovingTagIsAwaitedUntilItChanges(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		ref := sandbox.ImageRef("backend", "pr-69")
		change := sandbox.Change{
			Config: "services:\n  backend:\n    image: " + sandbox.ImageRef("backend", "pr-${pr}") + "\n",
		}
		_, err := h.Google.PushImage(ref, fakegoogle.Image{})
		h.must(err)
		h.serve()
		pull := h.open(number, change)
		h.await(pull, "ready")

		h.push(pull, change)
		checkContains(t, h.await(pull, "waiting").Body, ref, "unchanged")
		h.awaitChecks(pull.Head(), "in_progress")
		digest, err := h.Google.PushImage(ref, fakegoogle.Image{})
		h.must(err)
		h.await(pull, "ready")
		checkContains(t, h.container(backendID).GetImage(), digest)

		h.push(pull, change)
		h.await(pull, "waiting")
		h.acceptedCommand(pull, "/preview redeploy")
		h.awaitChecks(pull.Head(), "success")
	})
}
