// Package buildkit takes the steps that were sent to the sandbox's Cloud Build, and runs them on a real BuildKit. Tests
// and the benchmark use it. Each build gets a new daemon with no state, as on Cloud Build. Every registry name resolves
// to one registry on loopback, so no image is pulled from or pushed to another machine.
package buildkit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// daemonConfig makes the daemon use plain HTTP, which HTTP_PROXY then redirects.
const daemonConfig = `[registry."docker.io"]
http = true
[registry."` + sandbox.Region + `-docker.pkg.dev"]
http = true
`

// Missing returns an error that names what this machine lacks for a real build, or nil.
func Missing() error {
	const help = "real builds need root on Linux, and buildkitd, docker-buildx, runc and a static busybox on PATH; " +
		"put .ci/with-containers before the command to install them"
	for _, program := range []string{"buildkitd", "docker-buildx", "runc", "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing: %s", program, help)
		}
	}
	if os.Geteuid() != 0 {
		return errors.New(help)
	}
	return nil
}

// ForTest returns a builder whose registry has busybox:1.37. Without the tools
// it skips the test, or fails it under CI=true.
func ForTest(t testing.TB) *Builder {
	t.Helper()
	if err := Missing(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	builder, err := Start(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = builder.Close() })
	if err := builder.AddBase(t.Context(), "busybox:1.37", nil); err != nil {
		t.Fatal(err)
	}
	return builder
}

// Result runs a build for fakegoogle's OnBuild.
func (b *Builder) Result(ctx context.Context, build fakegoogle.Build) fakegoogle.BuildResult {
	if _, err := b.Run(ctx, build); err != nil {
		// A step that fails has logged its own reason.
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			build.Log(err.Error())
		}
		return fakegoogle.BuildResult{Status: "FAILURE"}
	}
	return fakegoogle.BuildResult{}
}

// Run runs a build's buildx steps, and returns how long the last step took. Each step keeps its arguments,
// except that `buildx create` uses this package's daemon instead of a container.
func (b *Builder) Run(ctx context.Context, build fakegoogle.Build) (took time.Duration, _ error) {
	// A socket's path is limited to about 100 bytes, and the path of a test's folder can be longer.
	dir, err := os.MkdirTemp("", "buildkit-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	workspace := filepath.Join(dir, "workspace")
	if err := unpack(ctx, build.Archive, workspace); err != nil {
		return 0, err
	}
	address := "unix://" + filepath.Join(dir, "socket")
	stop, err := b.startDaemon(ctx, dir, address)
	if err != nil {
		return 0, err
	}
	defer stop()
	for _, step := range build.Steps {
		args, err := buildxArgs(step, address)
		if err != nil {
			return 0, err
		}
		buildx := exec.CommandContext(ctx, "docker-buildx", args...)
		buildx.Dir, buildx.Env = workspace, slices.Concat(b.env(dir), step.Env)
		began := time.Now()
		if err := runLogged(buildx, build.Log); err != nil {
			return 0, fmt.Errorf("step %q: %w", step.ID, err)
		}
		took = time.Since(began)
	}
	return took, nil
}

func buildxArgs(step fakegoogle.Step, address string) ([]string, error) {
	if len(step.Args) < 2 || step.Args[0] != "buildx" {
		return nil, fmt.Errorf("step %q does not run buildx", step.ID)
	}
	args := slices.Clone(step.Args[1:])
	if args[0] != "create" {
		return args, nil
	}
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--driver") })
	return append(args, "--driver=remote", address), nil
}

// env is the whole environment of the daemon and of buildx.
func (b *Builder) env(home string) []string {
	proxy := "http://" + b.Host()
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "DOCKER_CONFIG=" + filepath.Join(home, "docker"),
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "DOCKER_HOST=tcp://" + b.docker.Addr,
	}
}

func unpack(ctx context.Context, archive []byte, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	tar := exec.CommandContext(ctx, "tar", "-xzf", "-", "-C", dir)
	tar.Stdin = bytes.NewReader(archive)
	if out, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("unpack the source: %s: %s", err.Error(), out)
	}
	return nil
}

// startDaemon returns when the daemon accepts requests.
func (b *Builder) startDaemon(ctx context.Context, dir, address string) (stop func(), _ error) {
	config := filepath.Join(dir, "buildkitd.toml")
	if err := os.WriteFile(config, []byte(daemonConfig), 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	daemon := exec.CommandContext(ctx, "buildkitd", "--config="+config, "--root="+filepath.Join(dir, "state"),
		"--addr="+address, "--otel-socket-path="+filepath.Join(dir, "otel"),
		"--containerd-worker=false", "--oci-worker-net=host")
	daemon.Env, daemon.WaitDelay = b.env(dir), time.Minute
	// Stop the daemon gracefully, because a killed daemon leaves its mounts behind.
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	var log strings.Builder
	ready, exited := make(chan struct{}), make(chan error, 1)
	go func() {
		exited <- runLogged(daemon, func(line string) {
			fmt.Fprintln(&log, line)
			if strings.Contains(line, "running server on") {
				close(ready)
			}
		})
	}()
	select {
	case <-ready:
		return func() {
			cancel()
			<-exited //nolint:errcheck // A daemon that was stopped always ends with an error.
		}, nil
	case err := <-exited:
		cancel()
		return nil, fmt.Errorf("buildkitd did not start: %s\n%s", fmt.Sprint(err), &log)
	}
}

// runLogged runs a command, and passes each line of its output to log.
func runLogged(command *exec.Cmd, log func(line string)) error {
	output, input := io.Pipe()
	command.Stdout, command.Stderr = input, input
	ended := make(chan error, 1)
	go func() {
		ended <- command.Run()
		_ = input.Close()
	}()
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		log(lines.Text())
	}
	_ = output.Close()
	return errors.Join(<-ended, lines.Err())
}
