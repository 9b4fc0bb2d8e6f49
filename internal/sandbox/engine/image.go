package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Image returns the id of the image that ref names. If the engine does not have the image, the engine pulls it,
// provided that its own settings allow that. log receives the progress of the pull.
func (e *Engine) Image(ctx context.Context, ref string, log func(string)) (string, error) {
	if id, err := e.imageID(ctx, ref); err == nil {
		return id, nil
	}
	// Use create and not pull, because only create follows the engine's pull policy. The container never runs.
	name := e.newName()
	if err := e.stream(e.Command(ctx, "create", "--name="+name, "--label="+Label, "--", ref, "true"), log); err != nil {
		return "", fmt.Errorf("%s does not have the image %s, and could not pull it", e.Name, ref)
	}
	e.removeContainer(name)
	return e.imageID(ctx, ref)
}

func (e *Engine) imageID(ctx context.Context, ref string) (string, error) {
	return e.output(ctx, "image", "inspect", "--format={{.Id}}", "--", ref)
}

// Build describes an image to build.
type Build struct {
	// Dir is a temporary working directory. Context is a folder inside Dir.
	Dir, Context string
	// Dockerfile is a path relative to Dir. Pack does not use it.
	Dockerfile string
	// Flags are passed to `docker build` or `pack build`. Each has the form --name=value.
	Flags []string
	// Secrets maps names to values, for RUN --mount=type=secret or for buildpack variables.
	Secrets map[string]string
	// Log receives each line of the output.
	Log func(string)
}

// Build builds a Dockerfile with the engine's layer cache, and returns the image's id.
func (e *Engine) Build(ctx context.Context, b Build) (string, error) {
	tag := "localhost/" + e.newName()
	args := slices.Concat([]string{"build", "--tag=" + tag, "--file=" + b.Dockerfile}, b.Flags)
	if e.Name == Docker {
		args = slices.Concat([]string{"buildx"}, args, []string{"--load", "--progress=plain"})
	} else {
		ignoreFile, err := b.writeIgnoreFile()
		if err != nil {
			return "", err
		}
		args = append(args, "--ignorefile="+ignoreFile)
	}
	var env []string
	for id, value := range b.Secrets {
		variable := fmt.Sprint("PREVIEWBOT_SECRET_", len(env))
		args = append(args, "--secret=id="+id+",env="+variable)
		env = append(env, variable+"="+value)
	}
	cmd := e.Command(ctx, append(args, b.Context)...)
	cmd.Env = append(cmd.Env, env...)
	if e.localPodman {
		// Podman leaves temporary files behind, and some of them contain the secrets.
		temp, err := os.MkdirTemp("", Label+"-build-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(temp)
		cmd.Env = append(cmd.Env, "TMPDIR="+temp)
		// On SIGHUP, Podman stops the current RUN step and removes its container. On SIGINT, Podman only exits.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGHUP) }
	}
	return e.runBuild(ctx, cmd, b, tag)
}

// writeIgnoreFile writes the ignore patterns that BuildKit would use to a file in Dir. Podman
// would choose a different file: for example, it prefers .containerignore.
func (b Build) writeIgnoreFile() (string, error) {
	patterns, err := os.ReadFile(filepath.Join(b.Dir, b.Dockerfile+".dockerignore"))
	if errors.Is(err, os.ErrNotExist) {
		patterns, err = os.ReadFile(filepath.Join(b.Dir, b.Context, ".dockerignore"))
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	// Podman does not use a file that has no patterns, so the first line is a pattern that matches nothing.
	text := Label + "-nothing\n" + strings.TrimPrefix(string(patterns), "\uFEFF")
	file := filepath.Join(b.Dir, "podman-ignore")
	return file, os.WriteFile(file, []byte(text), 0o600)
}

func (e *Engine) runBuild(ctx context.Context, cmd *exec.Cmd, b Build, tag string) (string, error) {
	cmd.Dir = b.Dir
	buildErr := e.stream(cmd, b.Log)
	// An interrupted build may already have tagged its image.
	id, err := e.imageID(ctx, tag)
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.tags = append(e.tags, tag)
	}
	if buildErr != nil {
		return "", fmt.Errorf("the build ended with %w", buildErr)
	}
	return id, err
}
