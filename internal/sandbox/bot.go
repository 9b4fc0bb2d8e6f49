package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// Program says how to run the production binary in a world.
type Program struct {
	Binary string
	// Dir is the working directory.
	Dir string
	// Env is added after the world's settings and overrides them. The process inherits no other variables.
	Env []string
	// Log receives all output of `bot serve`.
	Log io.Writer
	// Address is where `bot serve` listens. If it is empty, a free port is used.
	Address string
	// Detach stops Ctrl-C in the terminal from reaching `bot serve`.
	Detach bool
}

// Bot is a running `bot serve`.
type Bot struct {
	// URL is the bot's base URL.
	URL string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Serve starts `bot serve` on a free loopback port. When the bot is healthy, the world starts to send
// it webhooks. ctx limits only the start, so the caller must Kill the bot.
func (w *World) Serve(ctx context.Context, p Program) (*Bot, error) {
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	address = cmp.Or(p.Address, address)
	b := &Bot{
		URL: "http://" + address, cmd: w.Command(context.WithoutCancel(ctx), p, "serve"), exited: make(chan struct{}),
	}
	b.cmd.Env = append(b.cmd.Env, "BOT_LISTEN="+address)
	b.cmd.Stdout, b.cmd.Stderr = p.Log, p.Log
	if p.Detach {
		wire.Detach(b.cmd)
	}
	if err := b.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start bot serve: %w", err)
	}
	go func() {
		defer close(b.exited)
		_ = b.cmd.Wait() // Wait reports the exit code.
	}()
	err = Until(ctx, func() bool {
		status, _, _ := Visit(ctx, b.URL+"/health")
		return status == http.StatusOK || b.Exited()
	})
	if err == nil && b.Exited() {
		err = errors.New(b.cmd.ProcessState.String())
	}
	if err != nil {
		b.Kill()
		return nil, fmt.Errorf("bot serve did not become healthy: %w", err)
	}
	w.GitHub.SetWebhookURL(b.URL + "/webhook")
	return b, nil
}

// Run runs one of the bot's commands, waits for it to exit and returns its standard output.
func (w *World) Run(ctx context.Context, p Program, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := w.Command(ctx, p, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("bot %s: %w: %s", args, err, &stderr)
	}
	return out, nil
}

// Command returns one of the bot's commands, for the caller to start.
func (w *World) Command(ctx context.Context, p Program, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Binary, args...)
	cmd.Dir, cmd.Env = p.Dir, slices.Concat(w.Env(), p.Env)
	return cmd
}

// Signal sends the process a signal.
func (b *Bot) Signal(signal os.Signal) error { return b.cmd.Process.Signal(signal) }

// Kill kills the process, if it is running, and waits for it to exit.
func (b *Bot) Kill() {
	_ = b.cmd.Process.Kill() // It may have exited already.
	<-b.exited
}

// Exited reports whether the process has ended.
func (b *Bot) Exited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to exit and returns its exit code, or -1 if a signal ended it.
func (b *Bot) Wait() int {
	<-b.exited
	return b.cmd.ProcessState.ExitCode()
}
