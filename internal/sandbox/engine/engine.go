// Package engine builds images and runs containers with the docker or podman
// command. Every value is passed as an argument and never through a shell. The
// values of variables, files and build secrets are never on a command line.
// Close removes whatever an Engine made, and leaves the layer cache.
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

// Label is on every container and volume that an Engine makes.
const Label = "previewbot-try"

// answerTimeout bounds a command that does no building or pulling.
const answerTimeout = time.Minute

// Engine is a docker or podman that answers. It is safe for concurrent use.
type Engine struct {
	// Name is Docker or Podman.
	Name string

	path    string
	env     []string
	network network
	// localPodman means that the command itself does the work, with no daemon.
	localPodman bool
	// prefix starts the name of everything that this Engine makes.
	prefix string

	mu       sync.Mutex
	made     int
	tags     []string
	hidden   []string
	failures []error
}

// Find returns the named engine or, if name is empty, the first on PATH that
// answers. env is the whole environment of the engine's commands.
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

// ask runs a short command and returns its output. The end of ctx does not stop
// the command: a create that was cut short could finish after the clean-up.
func (e *Engine) ask(ctx context.Context, args ...string) (string, error) {
	return e.askWith(ctx, func(*exec.Cmd) {}, args...)
}

func (e *Engine) askWith(ctx context.Context, prepare func(*exec.Cmd), args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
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
	e.made++
	return fmt.Sprintf("%s-%d", e.prefix, e.made)
}

// remove runs a command that removes something. Close reports its failure.
func (e *Engine) remove(args ...string) {
	if _, err := e.ask(context.Background(), args...); err != nil {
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

// Close removes the images that Build made, and reports all that could not be
// removed. Call it once, after every build has ended and every Instance is closed.
func (e *Engine) Close() error {
	for _, tag := range e.tags {
		e.remove("rmi", "--no-prune", tag)
	}
	return errors.Join(e.failures...)
}
