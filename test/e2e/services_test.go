package e2e

import (
	"slices"
	"strconv"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/wire"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

const (
	apiID = "api-gh-69"
	webID = "web-gh-69"
)

// webAndAPI returns a commit in which the service web refers to the service api. Each service gets extra lines of YAML.
func webAndAPI(web, api []string) sandbox.Change {
	return sandbox.Change{
		Config: "services:\n" + entry("web", append(web, `env: {API: "${services.api.url}"}`)...) + entry("api", api...),
		Images: sandbox.Images{"web": {}, "api": {}},
	}
}

func TestServiceMayCallAPrivateOneThatItNames(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, webAndAPI(nil, []string{"access: private"}))
		checkContains(t, h.await(pull, "ready").Body, runURL(webID), runURL(apiID))
		checkEqual(t, "web's variables", env(h.container(webID)), map[string]string{"API": runURL(apiID)})
		checkEqual(t, "who may call api", h.Google.Invokers(apiID), []string{"serviceAccount:" + sandbox.RuntimeAccount})
		h.checkCalls(fakegoogle.UpdateService, 0)
		h.checkSteady(pull)

		h.push(pull, sandbox.Change{
			Config: "services:\n" + entry("api", "access: private"), Images: sandbox.Images{"api": {}},
		})
		h.awaitServices(apiID)
		h.until("nobody may call api", func() bool { return len(h.Google.Invokers(apiID)) == 0 })
	})
}

func TestCallerKeepsItsAccessWhileItsNewAccountIsRefused(t *testing.T) {
	t.Parallel()
	h := onSQLite(t)
	h.serve()
	change := webAndAPI(nil, []string{"access: private"})
	pull := h.open(number, change)
	h.await(pull, "ready")

	quota := fakegoogle.Refusal(codes.ResourceExhausted, "Maximum number of service accounts on project reached.")
	h.Tap.Inject(wire.Fault{Op: fakegoogle.CreateAccount, Refuse: quota})
	change.Config += "identity: per-preview\n"
	h.push(pull, change)
	h.until("the account is refused again", func() bool { return len(h.Tap.Calls(fakegoogle.CreateAccount)) > 1 })
	checkEqual(t, "who may call api", h.Google.Invokers(apiID), []string{"serviceAccount:" + sandbox.RuntimeAccount})
}

func TestOneFailedBuildDoesNotHideTheOtherService(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowBuilds()
		h.serve()
		change := sandbox.Change{
			Config: "services: {web: {build: web}, api: {build: api}}",
			Files:  fakegithub.Files{"web/Dockerfile": "FROM scratch", "api/Dockerfile": "RUN false"},
		}
		pull := h.open(number, change)
		h.await(pull, "failed")
		checkContains(t, h.awaitText(pull, runURL(webID)), "docker build")
		h.awaitServices(webID)

		h.push(pull, withFiles(change, fakegithub.Files{"api/Dockerfile": "FROM scratch"}))
		h.await(pull, "ready")
		h.awaitServices(apiID, webID)
		h.checkCalls(fakegoogle.CreateBuild, 3)
		h.checkCalls(fakegoogle.UpdateService, 0)
	})
}

func TestPathsChooseTheServices(t *testing.T) {
	const staging = "https://api.staging.acme.dev"
	many := fakegithub.Files{"api/old.go": "old"}
	for i := range 3000 {
		many["aaa/"+strconv.Itoa(i)] = ""
	}
	onEachLedger(t, func(t *testing.T, h *harness) {
		change := webAndAPI([]string{`paths: ["web/**"]`}, []string{
			`paths: ["api/**", "!**/*.md"]`, "fallback_url: " + staging,
		})
		base, err := h.Commit(h.Repo, withFiles(change, fakegithub.Files{"api/old.go": "old"}))
		h.must(err)
		h.Repo.SetBranch(fakegithub.DefaultBranch, base)
		h.serve()
		webOnly := h.open(1, withFiles(change, fakegithub.Files{
			"api/old.go": "old", "api/notes.md": "new", "web/app.js": "new",
		}))
		renamed := h.open(2, withFiles(change, fakegithub.Files{"attic/old.go": "old"}))
		negated := h.open(3, withFiles(change, fakegithub.Files{"api/old.go": "old", "api/notes.md": "new"}))
		cut := h.open(4, withFiles(change, many))
		for _, pull := range []*fakegithub.Pull{webOnly, renamed, cut} {
			h.await(pull, "ready")
		}
		h.settle(negated)
		h.awaitServices("api-gh-2", "api-gh-4", "web-gh-1", "web-gh-4")
		checkEqual(t, "the API of #1", env(h.container("web-gh-1"))["API"], staging)
		checkEqual(t, "the API of #4", env(h.container("web-gh-4"))["API"], runURL("api-gh-4"))

		h.push(webOnly, withFiles(change, fakegithub.Files{"api/old.go": "changed"}))
		h.awaitServices("api-gh-1", "api-gh-2", "api-gh-4", "web-gh-4")
	})
}

func TestSidecarsVolumesAndSecretFiles(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowSecrets()
		h.Google.AddSecretReader(dbSecret, "serviceAccount:"+sandbox.RuntimeAccount)
		withCache := func(settings string) sandbox.Change {
			change := backend("secret_files: {/etc/db/password: "+dbSecret+"}",
				"volumes: {scratch: {size: 64Mi}}", "mounts: {/scratch: scratch}",
				`sidecars: {cache: {image: "`+sandbox.ImageRef("cache",
					"${sha}")+`", port: 6379, mounts: {/data: scratch}, `+settings+"}}")
			change.Images["cache"] = fakegoogle.Image{}
			return change
		}
		h.serve()
		pull := h.open(number, withCache("cpu: 1"))
		h.await(pull, "ready")
		revision := h.Google.Serving(backendID)
		main, cache := revision.GetContainers()[0], revision.GetContainers()[1]
		checkEqual(t, "what starts first", main.GetDependsOn(), []string{cache.GetName()})
		checkEqual(t, "the port that is probed", cache.GetStartupProbe().GetTcpSocket().GetPort(), 6379)
		checkEqual(t, "the sidecar's mounts", cache.GetVolumeMounts(),
			[]*runpb.VolumeMount{{Name: "scratch", MountPath: "/data"}})
		i := slices.IndexFunc(revision.GetVolumes(), func(v *runpb.Volume) bool { return v.GetSecret() != nil })
		checkProto(t, "the secret's volume", revision.GetVolumes()[max(i, 0)].GetSecret(),
			`secret: "preview-db" items {path: "password" version: "latest"}`)
		h.checkSteady(pull)

		for settings, reason := range map[string]string{
			"cpu: 2": "cpu",
			"secret_files: {/etc/prod/key: " + prodSecret + "}": prodSecret,
		} {
			h.push(pull, withCache(settings))
			checkContains(t, h.await(pull, "failed").Body, "policy", reason)
		}
		h.checkCalls(fakegoogle.UpdateService, 0)
	})
}
