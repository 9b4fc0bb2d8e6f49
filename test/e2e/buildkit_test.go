package e2e

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/engine"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/test/buildkit"
	"github.com/previewbot/previewbot/test/containers"
)

// realBuilds is a harness whose builds run on BuildKit. These tests use only one kind of
// ledger, because the ledger does not affect a build.
type realBuilds struct {
	*harness
	builder *buildkit.Builder

	mu sync.Mutex
	// logs has the whole output of each build, by id.
	logs map[string]string
}

func withBuildKit(t *testing.T) *realBuilds {
	t.Parallel()
	r := &realBuilds{builder: buildkit.ForTest(t), logs: map[string]string{}}
	r.harness = onSQLite(t)
	r.allowBuilds()
	r.Google.OnBuild(r.run)
	return r
}

func (r *realBuilds) run(ctx context.Context, build fakegoogle.Build) fakegoogle.BuildResult {
	log := build.Log
	build.Log = func(line string) {
		r.mu.Lock()
		r.logs[build.ID] += line + "\n"
		r.mu.Unlock()
		log(line)
	}
	return r.builder.Result(ctx, build)
}

// awaitImage waits until the newest build is deployed, and returns that build's
// image and log. It stops at a failure, and shows the log.
func (r *realBuilds) awaitImage(pull *fakegithub.Pull) (image v1.Image, log string) {
	r.t.Helper()
	var report sandbox.Report
	r.until("the preview is ready or has failed", func() bool {
		report = sandbox.ReportOn(pull)
		return report.SHA == pull.Head() && slices.Contains([]string{"ready", "failed"}, report.State)
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	if report.State != "ready" {
		r.t.Fatalf("the preview failed. The builds logged:\n%s", r.logs)
	}
	builds := r.Google.Builds()
	build := builds[len(builds)-1]
	image, err := r.builder.Image(r.t.Context(), build.Flags("--tag")[0])
	r.must(err)
	return image, r.logs[build.ID]
}

// filesIn returns the files under /out in an image, with paths relative to /out.
func (r *realBuilds) filesIn(image v1.Image) map[string]string {
	r.t.Helper()
	return r.filesUnder(image, "out/")
}

func (r *realBuilds) filesUnder(image v1.Image, prefix string) map[string]string {
	r.t.Helper()
	archive := mutate.Extract(image)
	defer archive.Close()
	for files, in := map[string]string{}, tar.NewReader(archive); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		r.must(err)
		if name, ok := strings.CutPrefix(header.Name, prefix); ok && header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(in)
			r.must(err)
			files[name] = string(content)
		}
	}
}

// everythingIn returns an image's config and the bytes of all its layers.
func (r *realBuilds) everythingIn(image v1.Image) string {
	r.t.Helper()
	config, err := image.RawConfigFile()
	r.must(err)
	layers, err := image.Layers()
	r.must(err)
	all := string(config)
	for _, layer := range layers {
		in, err := layer.Uncompressed()
		r.must(err)
		content, err := io.ReadAll(in)
		r.must(errors.Join(err, in.Close()))
		all += string(content)
	}
	return all
}

// runContainers makes Podman run the images that BuildKit pushes.
func (r *realBuilds) runContainers(store *containers.Store) {
	podman, err := engine.Find(r.t.Context(), engine.Podman, store.Env)
	r.must(err)
	r.Google.UseRuntime(fakegoogle.Runtime{Engine: podman, StartupLimit: time.Minute})
	r.Google.OnBuild(func(ctx context.Context, build fakegoogle.Build) fakegoogle.BuildResult {
		result := r.run(ctx, build)
		if result.Status != "" {
			return result
		}
		tag, err := r.builder.Local(build.Flags("--tag")[0])
		if err != nil {
			r.t.Error(err)
		}
		pull := exec.CommandContext(ctx, "podman", "pull", "--tls-verify=false", tag.String())
		pull.Env = store.Env
		if out, err := pull.CombinedOutput(); err != nil {
			r.t.Errorf("podman pull: %v\n%s", err, out)
		}
		result.Image.Local = tag.String()
		return result
	})
}

func TestBuildKitExampleFailsItsProbeIsFixedAnswersAndIsRemoved(t *testing.T) {
	store := containers.New(t)
	r := withBuildKit(t)
	r.runContainers(store)
	r.serve()
	example := r.example("dockerfile")
	config := example.Files[sandbox.ConfigPath]
	probe := func(path string) sandbox.Change {
		setting := fmt.Sprintf("    startup_probe: {http: {path: %s}, period: 1s, failure_threshold: 10}\n", path)
		return withFiles(example, fakegithub.Files{sandbox.ConfigPath: config + setting})
	}

	pull := r.open(number, probe("/healthy.html"))
	checkContains(t, r.await(pull, "failed").Body, "did not pass its startup probe")
	if r.Google.Serving(webID) != nil {
		t.Error("a revision serves although its probe failed")
	}

	r.push(pull, withFiles(probe("/healthy.html"), fakegithub.Files{
		"Dockerfile": example.Files["Dockerfile"] + "COPY index.html /www/healthy.html\n",
	}))
	r.awaitImage(pull)
	status, page, err := sandbox.Visit(t.Context(), r.Google.URL(webID))
	r.must(err)
	checkEqual(t, "the status", status, http.StatusOK)
	checkEqual(t, "the page", page, example.Files["index.html"])
	r.checkCalls(fakegoogle.CreateService, 1)

	pull.Close()
	r.await(pull, "removed")
	r.awaitNoWorkLeft()
	r.until("no container is left", func() bool { return store.Podman("ps", "--all", "--quiet") == "" })
}

func TestBuildKitBuildsWhatTheAuthorWrote(t *testing.T) {
	r := withBuildKit(t)
	token := rand.Text()
	r.Google.AddSecret("preview-npm-token", token, sandbox.BuildAccount)
	r.Repo.MakePrivate()
	r.policy("rules: [{repositories: [acme/*], secrets: [preview-npm-token]}]")
	r.serve()
	const odd = `$HOME; $(id) --push a,b="c"`
	pull := r.open(number, sandbox.Change{
		Config: `services:
  backend:
    build:
      context: api
      dockerfile: ../docker/api.Dockerfile
      target: release
      args: {ODD: '` + odd + `'}
      secrets: {npm.token: preview-npm-token}
`,
		Files: fakegithub.Files{"api/linked": "from the context\n", "docker/api.Dockerfile": `FROM busybox:1.37 AS release
ARG ODD
COPY --link . /out/
RUN <<EOF
printf %s "$ODD" > /out/argument
EOF
RUN --mount=type=secret,id=npm.token,required tr A-Z a-z < /run/secrets/npm.token > /out/derived
FROM release
RUN false
`},
	})
	image, log := r.awaitImage(pull)
	checkEqual(t, "the image's files", r.filesIn(image), map[string]string{
		"linked": "from the context\n", "argument": odd, "derived": strings.ToLower(token),
	})
	for place, text := range map[string]string{
		"the log": log, "the image": r.everythingIn(image), "the request": r.Google.Builds()[0].Request,
	} {
		if strings.Contains(text, token) {
			t.Errorf("the secret is in %s", place)
		}
	}
}

// twoStages returns a commit with a two-stage build. Its image records which run of the first stage it came from.
func twoStages(dependencies, source string) sandbox.Change {
	return sandbox.Change{Config: fromSource().Config, Files: fakegithub.Files{
		"api/dependencies": dependencies, "api/source": source, "api/Dockerfile": `FROM busybox:1.37 AS build
COPY dependencies /out/
RUN cat /proc/sys/kernel/random/uuid > /out/run
COPY source /out/
RUN sync
FROM scratch
COPY --from=build /out /out
`}}
}

func TestBuildKitReusesAnEarlierStageAcrossPushesAndPullRequests(t *testing.T) {
	r := withBuildKit(t)
	r.serve()
	firstStage := func(pull *fakegithub.Pull, source string) string {
		t.Helper()
		image, _ := r.awaitImage(pull)
		files := r.filesIn(image)
		checkEqual(t, "the source in the image", files["source"], source)
		return files["run"]
	}
	first := r.open(1, twoStages("v1", "a"))
	run := firstStage(first, "a")
	second := r.open(2, twoStages("v1", "b"))
	checkEqual(t, "the first stage of a new pull request", firstStage(second, "b"), run)

	// This build replaces the shared cache, so the first pull request must use its own cache.
	r.push(second, twoStages("v2", "b"))
	if firstStage(second, "b") == run {
		t.Error("changed dependencies did not run the first stage again")
	}
	for _, source := range []string{"c", "d"} {
		r.push(first, twoStages("v1", source))
		checkEqual(t, "the first stage of a later push", firstStage(first, source), run)
	}
}

func TestBuildKitLoadsAForksImage(t *testing.T) {
	r := withBuildKit(t)
	r.policy("rules: [{repositories: [acme/*], fork_build_account: " + sandbox.ForkBuildAccount + "}]")
	r.setDefaultConfig(fromSource().Config)
	r.serve(forksRun)
	pull := r.openFork(twoStages("v1", "a fork's"))
	r.await(pull, "waiting")
	r.acceptedCommand(pull, "/preview approve "+pull.Head())
	image, _ := r.awaitImage(pull)
	checkEqual(t, "the source in the image", r.filesIn(image)["source"], "a fork's")
}

// At the end of the log, buildx quotes the failed instruction. Here that quote is longer
// than the log excerpt that a comment shows.
func TestBuildKitFailureShowsTheRealError(t *testing.T) {
	r := withBuildKit(t)
	r.serve()
	failing := func(dockerfile string) sandbox.Change {
		return withFiles(fromSource(), fakegithub.Files{"api/Dockerfile": "FROM busybox:1.37\n" + dockerfile})
	}
	long := "RUN " + strings.Repeat("true && \\\n", 40) + "{ echo undefined: Checkout | tr C c; seq 15; false; }\n"
	for i, test := range []struct{ dockerfile, want string }{
		{long, "undefined: checkout"},
		{"COPY absent /\n", `"/absent": not found`},
		{"RUM true\n", "unknown instruction: RUM"},
	} {
		pull := r.open(i+1, failing(test.dockerfile))
		r.await(pull, "failed")
		body := r.awaitText(pull, "failed to solve")
		if checkContains(t, body, test.want); strings.Contains(body, "cache importer") {
			t.Errorf("the comment shows the missing cache as an error:\n%s", body)
		}
	}
}
