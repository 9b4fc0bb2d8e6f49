// Package engine builds images and runs containers with the docker or podman command. Every value is passed as an
// argument and never through a shell. The values of variables, files and build secrets never appear on a command
// line. Close removes everything that an Engine created, except the layer cache.
package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The engines that Find knows.
const (
	Docker = "docker"
	Podman = "podman"
)

// Label is set on every container and volume that an Engine creates.
const Label = "previewbot-try"

// commandTimeout is the time limit for a command that does not build or pull an image.
const commandTimeout = time.Minute

// Engine is a working docker or podman command. It is safe for concurrent use.
type Engine struct {
	// Name is Docker or Podman.
	Name string

	path    string
	env     []string
	network network
	// localPodman is true if podman does the work itself, without a daemon.
	localPodman bool
	// prefix is the start of the name of everything that this Engine creates.
	prefix string

	mu        sync.Mutex
	nameCount int
	tags      []string
	hidden    []string
	failures  []error
}

// Find returns the named engine. If name is empty, Find returns the first working engine on
// PATH. env is the complete environment of the engine's commands.
func Find(ctx context.Context, name string, env []string) (*Engine, error) {
	names := []string{Docker, Podman}
	if name != "" {
		names = []string{name}
	}
	var reasons []string
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err != nil {
			reasons = append(reasons, name+" is not on PATH")
			continue
		}
		e := &Engine{Name: name, path: path, env: env, prefix: Label + "-" + strings.ToLower(rand.Text()[:8])}
		if err := e.connect(ctx); err != nil {
			reasons = append(reasons, fmt.Sprintf("%s is installed, but %v", name, err))
			continue
		}
		return e, nil
	}
	return nil, fmt.Errorf("no container engine is running:\n  %s\nInstall Docker or Podman, start it, and try again",
		strings.Join(reasons, "\n  "))
}

// Command returns one of the engine's commands, for the caller to run.
func (e *Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	return e.program(ctx, e.path, args...)
}

func (e *Engine) program(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = slices.Clone(e.env)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	wire.Detach(cmd)
	return cmd
}

// output runs a short command and returns its output. Cancelling ctx does not stop the command,
// because an interrupted create could still finish after the clean-up.
func (e *Engine) output(ctx context.Context, args ...string) (string, error) {
	return e.outputWith(ctx, func(*exec.Cmd) {}, args...)
}

func (e *Engine) outputWith(ctx context.Context, prepare func(*exec.Cmd), args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := e.Command(ctx, args...)
	cmd.Stderr = &stderr
	prepare(cmd)
	out, err := cmd.Output()
	if err != nil {
		reason := cmp.Or(strings.TrimSpace(stderr.String()), err.Error())
		return "", fmt.Errorf("%s %s: %s", e.Name, args[0], e.mask(reason))
	}
	return strings.TrimSpace(string(out)), nil
}

func (e *Engine) newName() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.nameCount++
	return fmt.Sprintf("%s-%d", e.prefix, e.nameCount)
}

// remove runs a command that removes something. If the command fails, Close reports the error.
func (e *Engine) remove(args ...string) {
	if _, err := e.output(context.Background(), args...); err != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.failures = append(e.failures, err)
	}
}

func (e *Engine) removeContainer(name string) {
	args := []string{"rm", "--force", "--volumes"}
	if e.Name == Podman {
		args = append(args, "--time=0") // Docker kills at once, and Podman would wait.
	}
	e.remove(append(args, name)...)
}

// Close removes the images that Build created, and reports everything that could not be removed.
// Call it once, after every build has ended and every Instance is closed.
func (e *Engine) Close() error {
	for _, tag := range e.tags {
		e.remove("rmi", "--no-prune", tag)
	}
	return errors.Join(e.failures...)
}
