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
	// Env follows the world's settings and overrides them. Nothing is inherited.
	Env []string
	// Log takes everything that `bot serve` writes.
	Log io.Writer
	// Address, if set, is where `bot serve` listens, in place of a free port.
	Address string
	// Detach keeps the terminal's Ctrl-C from `bot serve`.
	Detach bool
}

// Bot is a running `bot serve`.
type Bot struct {
	// URL is the base of its routes.
	URL string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Serve starts `bot serve` on a free loopback port and, once it is healthy,
// sends it the world's webhooks. ctx bounds only the start: the caller must Kill it.
func (w *World) Serve(ctx context.Context, p Program) (*Bot, error) {
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	address = cmp.Or(p.Address, address)
	b := &Bot{URL: "http://" + address, cmd: w.Command(context.WithoutCancel(ctx), p, "serve"), exited: make(chan struct{})}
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

// Run runs another of the bot's commands to its end and returns its standard output.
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

// Kill ends the process without warning, if it is running, and waits for it.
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

// Wait returns the exit code once the process has ended: -1 if a signal ended it.
func (b *Bot) Wait() int {
	<-b.exited
	return b.cmd.ProcessState.ExitCode()
}
