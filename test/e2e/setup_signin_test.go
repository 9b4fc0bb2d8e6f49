package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// serveRegistered runs `bot setup` with the given flags, and starts a bot with only what setup stored.
func (h *harness) serveRegistered(flags ...string) (bot *sandbox.Bot, printed string) {
	h.t.Helper()
	var err error
	h.program.Address, err = wire.FreeAddress(h.t.Context())
	h.must(err)
	h.withoutCredentials()
	h.program.Env = append(h.program.Env, "BOT_URL=http://"+h.program.Address, "BOT_GITHUB_APP_FILE=app.json")
	c := h.console(append([]string{"setup", "--file", "app.json"}, flags...)...)
	h.browse(c.confirm())
	printed = c.exits(0)
	bot = h.serve()
	h.awaitFirstSweep()
	return bot, printed
}

// checkSignIn checks whether a reader of the repository reaches the dashboard, or stops at GitHub's 404.
func (h *harness) checkSignIn(bot *sandbox.Bot, login string, admitted bool) {
	h.t.Helper()
	h.Repo.Grant(login, "read")
	visitor := sandbox.NewVisitor()
	_, err := visitor.Open(h.t.Context(), h.GitHub.LoginURL(login))
	h.must(err)
	seen, err := visitor.Open(h.t.Context(), bot.URL+"/")
	h.must(err)
	status, at := http.StatusNotFound, h.GitHub.URL()+"/login/oauth/authorize"
	if admitted {
		status, at = http.StatusOK, bot.URL
		checkContains(h.t, seen.Body, login)
	}
	if seen.Status != status || !strings.HasPrefix(seen.URL, at) {
		h.t.Errorf("%s got %d at %s, want %d at %s", login, seen.Status, seen.URL, status, at)
	}
}

func TestSetupLetsOutsideCollaboratorsSignIn(t *testing.T) {
	for name, flags := range map[string][]string{"by default": nil, "with --public": {"--public"}} {
		t.Run(name, func(t *testing.T) {
			h := operatorHarness(t)
			bot, printed := h.serveRegistered(append(flags, "--org", sandbox.Owner)...)
			checkContains(t, printed, "The App is public")
			h.checkSignIn(bot, "olga", true)
			h.doctor(0).check(t, "note app")
		})
	}
}

func TestDoctorSaysWhomAPrivateAppKeepsOut(t *testing.T) {
	h := operatorHarness(t)
	bot, printed := h.serveRegistered("--org", sandbox.Owner, "--private")
	checkContains(t, printed, "The App is private")
	h.GitHub.AddMember("mia")
	h.checkSignIn(bot, "mia", true)
	h.checkSignIn(bot, "olga", false)
	h.doctor(0).check(t, "note app", `private, so only members of acme*"Make public" at `+
		h.GitHub.URL()+"/organizations/acme/settings/apps/previewbot/advanced")

	h.GitHub.SetAppPublic(true)
	h.checkSignIn(bot, "olga", true)
	h.doctor(0).check(t, "note app")

	// An Enterprise Server in private mode answers nobody who has no credentials.
	h.Tap.Inject(wire.Fault{
		Op: fakegithub.GetPublicApp, Refuse: fakegithub.Refusal(http.StatusUnauthorized, "Must authenticate"),
	})
	d := h.doctor(0)
	d.check(t, "note app")
	d.check(t, "skipped app", "untested*401")
}

func TestSetupOfAPrivatePersonalAppAdmitsOnlyItsOwner(t *testing.T) {
	h := operatorHarness(t)
	bot, _ := h.serveRegistered("--public=false")
	h.checkSignIn(bot, fakegithub.Maintainer, true)
	h.checkSignIn(bot, "olga", false)
	h.doctor(0).check(t, "note app", "only "+fakegithub.Maintainer+" can sign in")
}

func TestSetupGivesAStrangersInstallationNothing(t *testing.T) {
	h := operatorHarness(t)
	bot, _ := h.serveRegistered("--org", sandbox.Owner)
	theirs := h.GitHub.Install("stranger")
	repo := theirs.AddRepo("shop")
	head := repo.Commit(fakegithub.Files{sandbox.ConfigPath: "services: {web: {image: nginx}}\n"})
	pull := repo.Open(fakegithub.Proposal{Number: 1, Head: head})
	pull.Comment(fakegithub.Maintainer, "/preview deploy")
	checkContains(t, h.bot("sweep"), "Differences found: 0.")
	checkEqual(t, "the ledger", strings.TrimSpace(h.ledger()), "[]")
	h.checkCalls(fakegithub.CreateComment, 0)
	h.checkCalls(fakegithub.CreateCheckRun, 0)
	h.doctor(0).check(t, "note installations", "stranger has installed the App, and is ignored")

	t.Log("A reader who also belongs to the stranger is not affected by the stranger's IP allow list.")
	repo.Grant("olga", "read")
	h.Tap.Inject(wire.Fault{
		Op: fakegithub.ListUserRepos, Match: pathHas(fmt.Sprint("/", theirs.ID(), "/")),
		Refuse: fakegithub.Refusal(http.StatusForbidden, "The organization has an IP allow list enabled"),
	})
	h.checkSignIn(bot, "olga", true)
	h.checkCalls(fakegithub.ListUserRepos, 1)

	h.await(h.open(number, backend()), "ready")
	theirs.Suspend()
	theirs.Uninstall()
	checkContains(t, h.bot("sweep"), "Differences found: 0.")
	h.awaitServices(backendID)
}

// The module sets BOT_GATEWAY_IMAGE by default, also for an App that was stored with no client secret.
func TestSetupWithoutAClientSecretStillGivesPreviews(t *testing.T) {
	h := operatorHarness(t)
	h.Google.AddSecret("app", string(h.rotatingCredentials()))
	h.withoutCredentials()
	var err error
	h.program.Address, err = wire.FreeAddress(t.Context())
	h.must(err)
	_, err = h.Google.PushImage(sandbox.GatewayImage, fakegoogle.Image{})
	h.must(err)
	h.program.Env = append(h.program.Env, "BOT_GITHUB_APP_SECRET="+setupSecret, "BOT_URL=http://"+h.program.Address,
		"BOT_GATEWAY_IMAGE="+sandbox.GatewayImage)
	h.Repo.MakePrivate()
	h.serve()
	h.await(h.open(number, backend()), "ready")
	checkEqual(t, "a browser's status", h.visit(backendID), http.StatusForbidden)
	h.awaitFirstSweep()
	h.doctor(1).check(t, "fault", "gateway: *client secret is missing*403")
	checkContains(t, h.console("sweep", "--separate-gateways").exits(1), "needs the App's client id and secret")
}
