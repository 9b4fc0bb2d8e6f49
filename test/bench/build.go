package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/test/buildkit"
)

// serverSource is the source of a small gRPC server. Each commit puts a different value in %q.
const serverSource = `package main

import (
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func main() {
	log.Print(%q)
	listener, err := net.Listen("tcp", ":"+os.Getenv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	log.Fatal(server.Serve(listener))
}
`

// serverDockerfile compiles the server's dependencies in a separate step.
const serverDockerfile = `FROM golang:1 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY vendor vendor
RUN go build google.golang.org/grpc google.golang.org/grpc/health
COPY main.go .
RUN go build -o /server .

FROM busybox:1.37
COPY --from=build /server /server
CMD ["/server"]
`

const buildMethod = "Build: a two-stage Dockerfile compiles gRPC and the standard packages under it, and then " +
	"a small server. " +
	"Each build is the time of `buildx build` on a new BuildKit with no state, with the arguments that the bot " +
	"sent, and includes pulling the base image and pushing. The base images are this machine's Go and busybox, in a " +
	"registry on loopback. The released recipe, an inline cache for each pull request, builds the same sources on the " +
	"same BuildKit. Cloud Build's queue, and its pulls of the buildx and BuildKit images, are not included."

func (b *bench) build(ctx context.Context) (result, error) {
	const ratio = "x the released recipe"
	figures := []figure{
		{name: "Build of a later push, after a change to the source alone", unit: ratio, goal: atMost(0.25)},
		{name: "First build of a new pull request, after the same change", unit: ratio, goal: atMost(0.25)},
		{name: "Builds for a push that leaves the context unchanged", goal: atMost(0)},
		{name: "Build of a repository's first pull request", unit: ratio},
		{name: "Build of a later push with the released recipe", unit: "s"},
	}
	if err := buildkit.Missing(); err != nil {
		log.Print(err)
		return result{figures, "Build: not measured, because " + err.Error() + "."}, nil
	}
	dir, err := os.MkdirTemp("", "previewbot-bench-build-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	files, err := serverFiles(ctx, filepath.Join(dir, "server"))
	if err != nil {
		return result{}, err
	}
	toolchain := filepath.Join(dir, "go.tar.gz")
	if err := packToolchain(ctx, toolchain); err != nil {
		return result{}, err
	}
	for range size(b, b.runs, 1) {
		run := &buildRun{files: files, built: make(chan timedBuild, 8)}
		if err := run.start(ctx, b, dir, toolchain); err != nil {
			return result{}, err
		}
		samples, err := run.measure(ctx)
		run.close()
		if err != nil {
			return result{}, err
		}
		for i, sample := range samples {
			figures[i].add(sample)
		}
	}
	return result{figures, buildMethod}, nil
}

// buildRun is the world for one sample. Its registry starts with no build cache.
type buildRun struct {
	*testbed
	builder *buildkit.Builder
	files   fakegithub.Files
	built   chan timedBuild
}

type timedBuild struct {
	fakegoogle.Build
	took time.Duration
	err  error
}

func (r *buildRun) start(ctx context.Context, b *bench, dir, toolchain string) error {
	layer, err := tarball.LayerFromFile(toolchain)
	if err != nil {
		return err
	}
	if dir, err = os.MkdirTemp(dir, "registry-"); err != nil {
		return err
	}
	if r.builder, err = buildkit.Start(ctx, dir); err != nil {
		return err
	}
	env := []string{"PATH=/usr/local/go/bin:/bin", "CGO_ENABLED=0", "GOTOOLCHAIN=local", "GOPROXY=off"}
	err = cmp.Or(r.builder.AddBase(ctx, "golang:1", env, layer), r.builder.AddBase(ctx, "busybox:1.37", nil))
	if err == nil {
		r.testbed, err = b.servingTestbed(ctx, "build", "BOT_BUILD_SERVICE_ACCOUNT="+sandbox.BuildAccount)
	}
	if err != nil {
		_ = r.builder.Close()
		return err
	}
	r.AddBuildEnvs()
	r.Google.OnBuild(func(ctx context.Context, build fakegoogle.Build) fakegoogle.BuildResult {
		r.built <- r.time(ctx, build)
		return fakegoogle.BuildResult{}
	})
	return nil
}

func (r *buildRun) close() {
	r.testbed.close()
	_ = r.builder.Close() // The measurement is already complete.
}

// time runs a build and measures it. The output goes to the bot's log, which -keep preserves.
func (r *buildRun) time(ctx context.Context, build fakegoogle.Build) timedBuild {
	build.Log = func(line string) { fmt.Fprintln(r.log, line) }
	took, err := r.builder.Run(ctx, build)
	if err != nil {
		err = r.explain(err)
	}
	return timedBuild{build, took, err}
}

// measure returns one sample of each figure. The released build recipe runs right after the build
// that it is compared with, so that both run under similar machine load.
func (r *buildRun) measure(ctx context.Context) ([]float64, error) {
	pull, err := r.Open(1, r.commit("first", nil))
	first := r.awaitBuild(ctx, pull, err)
	if first.err != nil {
		return nil, first.err
	}
	other, err := r.Open(2, r.commit("other", nil))
	fresh := r.awaitBuild(ctx, other, err)
	if fresh.err != nil {
		return nil, fresh.err
	}
	// The released recipe shares no cache between pull requests, so every first build costs the same.
	releasedFirst := r.time(ctx, released(fresh.Build))
	later := r.awaitBuild(ctx, pull, r.Push(pull, r.commit("later", nil)))
	if err := cmp.Or(releasedFirst.err, later.err); err != nil {
		return nil, err
	}
	releasedLater := r.time(ctx, released(later.Build))
	if releasedLater.err != nil {
		return nil, releasedLater.err
	}

	before := len(r.Google.Builds())
	if err := r.Push(pull, r.commit("later", fakegithub.Files{"docs/guide.md": "New.\n"})); err != nil {
		return nil, err
	}
	if _, err := r.finish(ctx, "ready", pull); err != nil {
		return nil, err
	}
	needless := len(r.Google.Builds()) - before
	return []float64{
		later.took.Seconds() / releasedLater.took.Seconds(),
		fresh.took.Seconds() / releasedFirst.took.Seconds(),
		float64(needless),
		first.took.Seconds() / releasedFirst.took.Seconds(),
		releasedLater.took.Seconds(),
	}, nil
}

// awaitBuild waits until the preview is ready, and returns the build of the pull request's
// head. err is the error from the push.
func (r *buildRun) awaitBuild(ctx context.Context, pull *fakegithub.Pull, err error) (build timedBuild) {
	if err != nil {
		return timedBuild{err: err}
	}
	select {
	case build = <-r.built:
	case <-time.After(10 * waitTimeout):
		build.err = r.explain(fmt.Errorf("no build of #%d ended", pull.Number()))
	case <-ctx.Done():
		build.err = ctx.Err()
	}
	if build.err == nil {
		_, build.err = r.finish(ctx, "ready", pull)
	}
	return build
}

func (r *buildRun) commit(version string, more fakegithub.Files) sandbox.Change {
	files := maps.Clone(r.files)
	maps.Copy(files, more)
	files["server/main.go"] = fmt.Sprintf(serverSource, version)
	return sandbox.Change{Config: "services:\n  backend:\n    build: server\n", Files: files}
}

// released gives a build the cache flags of the released recipe. --push replaces Cloud Build's push of the two tags.
func released(build fakegoogle.Build) fakegoogle.Build {
	const image = sandbox.Region + "-docker.pkg.dev/released/backend"
	build.Steps = []fakegoogle.Step{
		{ID: "create", Args: []string{"buildx", "create", "--use"}},
		{ID: "build", Args: []string{
			"buildx", "build", "--tag=" + image + ":" + build.ID, "--file=" + spec.SourceDockerfile,
			"--cache-from=" + image + ":cache-docker", "--tag=" + image + ":cache-docker",
			"--build-arg=BUILDKIT_INLINE_CACHE=1", "--provenance=false", "--progress=plain", "--push", spec.SourceContext,
		}},
	}
	return build
}

// serverFiles returns the server's build context. It takes gRPC and its dependencies from
// the module cache, at the versions that this module uses.
func serverFiles(ctx context.Context, dir string) (fakegithub.Files, error) {
	root, err := goOutput(ctx, "", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return nil, err
	}
	goMod, modErr := os.ReadFile(filepath.Join(root, "go.mod"))
	goSum, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	if err := cmp.Or(modErr, sumErr, os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	for name, text := range map[string]string{
		"go.mod": string(goMod), "go.sum": string(goSum),
		"main.go": fmt.Sprintf(serverSource, ""), "Dockerfile": serverDockerfile,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	if _, err := goOutput(ctx, dir, "mod", "vendor"); err != nil {
		return nil, err
	}
	files, folder := fakegithub.Files{}, os.DirFS(dir)
	return files, fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, path)
		files["server/"+path] = string(content)
		return err
	})
}

// packToolchain writes this machine's Go toolchain as an image layer.
func packToolchain(ctx context.Context, path string) error {
	root, err := goOutput(ctx, "", "env", "GOROOT")
	if err != nil {
		return err
	}
	tar := exec.CommandContext(ctx, "tar", "-chzf", path, "--hard-dereference", "--transform=s,^,usr/local/go/,",
		"-C", root, "VERSION", "go.env", "bin", "lib", "pkg", "src")
	if out, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("pack %s: %w\n%s", root, err, out)
	}
	return nil
}

func goOutput(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.Stderr = dir, &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
