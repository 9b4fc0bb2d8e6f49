package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Container describes a container to start.
type Container struct {
	// Image is the id or name of an image that the engine has.
	Image string
	// Command replaces the image's entrypoint and command. Args replaces only the image's command.
	Command, Args []string
	// Env holds entries of the form NAME=value.
	Env []string
	// Files maps paths to contents. The files are written before the container starts.
	Files map[string]string
	// Mounts maps each mount path to the name of one of the instance's volumes.
	Mounts map[string]string
	// Log receives each line of the output.
	Log func(string)
}

// Running is a container that was started.
type Running struct {
	name   string
	detach context.CancelFunc
	exited chan struct{}
	code   int
}

// Exited is closed once the container has ended and all its output is logged.
func (r *Running) Exited() <-chan struct{} { return r.exited }

// Wait returns the container's exit code once it has ended.
func (r *Running) Wait() int {
	<-r.exited
	return r.code
}

// Start returns when the container is running or has exited. The container is removed when the instance is closed.
func (in *Instance) Start(ctx context.Context, c Container) (*Running, error) {
	e := in.engine
	name := e.newName()
	if err := in.create(ctx, name, c); err != nil {
		return nil, err
	}
	if err := e.copyFiles(ctx, name, c.Files); err != nil {
		e.removeContainer(name)
		return nil, err
	}
	attached, detach := context.WithCancel(context.WithoutCancel(ctx))
	r := &Running{name: name, detach: detach, exited: make(chan struct{})}
	in.containers = append(in.containers, r)
	go func() {
		defer close(r.exited)
		cmd := e.Command(attached, "start", "--attach", name)
		_ = e.stream(cmd, c.Log) // The exit code and the log say what went wrong.
		r.code = cmd.ProcessState.ExitCode()
	}()
	for {
		running, err := e.output(ctx, "container", "inspect", "--format={{.State.Running}}", name)
		if err != nil || running == "true" {
			return r, err
		}
		select {
		case <-r.exited:
			return r, nil
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (in *Instance) create(ctx context.Context, name string, c Container) error {
	env, err := splitEnv(c.Env)
	if err != nil {
		return err
	}
	envFile, err := os.CreateTemp("", Label+"-env-")
	if err != nil {
		return err
	}
	defer os.Remove(envFile.Name())
	_, err = envFile.WriteString(strings.Join(env.inFile, "\n"))
	if err := errors.Join(err, envFile.Close()); err != nil {
		return err
	}

	args := []string{"create", "--name=" + name, "--label=" + Label, "--pull=never", "--env-file=" + envFile.Name()}
	args = append(args, in.networkFlags()...)
	for _, entry := range env.inherited {
		variable, _, _ := strings.Cut(entry, "=")
		args = append(args, "--env="+variable)
	}
	for path, volume := range c.Mounts {
		if strings.Contains(path, ":") {
			return fmt.Errorf("%s cannot mount a volume at %q; choose a path without a colon", in.engine.Name, path)
		}
		args = append(args, "--volume="+in.volumes[volume]+":"+path+":nocopy")
	}
	if in.engine.Name == Podman {
		args = append(args, "--http-proxy=false") // Podman would pass this machine's proxy settings on.
	}
	words := c.Args
	if len(c.Command) > 0 {
		args = append(args, "--entrypoint="+in.engine.entrypoint(c.Command[0]))
		words = slices.Concat(c.Command[1:], c.Args)
	}
	inherit := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, env.inherited...) }
	_, err = in.engine.outputWith(ctx, inherit, slices.Concat(args, []string{"--", c.Image}, words)...)
	return err
}

// entrypoint returns the value of --entrypoint. Podman reads the value as JSON if it can.
func (e *Engine) entrypoint(program string) string {
	if e.Name == Docker {
		return program
	}
	list, _ := json.Marshal([]string{program}) // Strings always encode.
	return string(list)
}

// environment holds a container's variables, split by how they are passed to the engine.
type environment struct {
	// inFile holds the variables that go in an env file. inherited holds those that do not fit on one
	// line of that file. They go in the environment of the engine's command.
	inFile, inherited []string
}

// maxEnvLine is a line length that both engines can read from an env file.
const maxEnvLine = 60_000

// engineVariable matches the variables that would change the behaviour of docker or podman itself.
var engineVariable = regexp.MustCompile(
	`(?i)^((PATH|HOME|TMPDIR|\w+_PROXY)=|(LD|DYLD|XDG|DOCKER|CONTAINERS?|PODMAN|PACK|STORAGE)_)`)

func splitEnv(entries []string) (env environment, err error) {
	for _, entry := range entries {
		oneLine := !strings.ContainsAny(entry, "\r\n") && len(entry) <= maxEnvLine
		switch {
		case oneLine && utf8.ValidString(entry):
			env.inFile = append(env.inFile, entry)
		case engineVariable.MatchString(entry):
			name, _, _ := strings.Cut(entry, "=")
			return env, fmt.Errorf("the engine itself reads %s, so its value must be one line of text", name)
		default:
			env.inherited = append(env.inherited, entry)
		}
	}
	return env, nil
}

// copyFiles sends the files through a pipe, so that they are never written to disk outside the container.
func (e *Engine) copyFiles(ctx context.Context, container string, files map[string]string) error {
	if len(files) == 0 {
		return nil
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for path, content := range files {
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o444, Size: int64(len(content))}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := w.Write([]byte(content)); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	_, err := e.outputWith(ctx, func(cmd *exec.Cmd) { cmd.Stdin = &archive }, "cp", "-", container+":/")
	return err
}
