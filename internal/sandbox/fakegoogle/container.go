package fakegoogle

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"sync"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// runContainer starts a local process that runs until ctx ends. It returns when the startup probe has passed or failed.
// The process listens on a free loopback port instead of the container's port, so that many revisions can run at once.
func (s *Server) runContainer(ctx context.Context, rev *revision, command, env []string) *failure {
	address, err := wire.FreeAddress(ctx)
	var alive context.Context
	if err == nil {
		_, port, _ := net.SplitHostPort(address)
		args := slices.Concat(command[1:], rev.container().GetArgs())
		cmd := exec.CommandContext(ctx, command[0], args...)
		cmd.Env = slices.Concat(env,
			[]string{"PORT=" + port, "BOT_LISTEN=" + address}) // The bot would otherwise listen beyond loopback.
		alive, err = s.spawn(ctx, rev, cmd)
	}
	if err != nil {
		s.lockAndLog(rev, system, "Application failed to start: "+err.Error())
		return NeverListens.failure(rev)
	}

	probe := rev.container().GetStartupProbe()
	if err := passProbe(alive, probe, probeTarget{port: rev.port(), address: address, boot: bootAllowance}); err != nil {
		exited := alive.Err() != nil
		s.lockAndLog(rev, system, err.Error())
		if exited || probe.GetTcpSocket() != nil {
			return NeverListens.failure(rev)
		}
		return FailsProbe.failure(rev)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rev.address = address
	return nil
}

// spawn starts cmd and sends its output to the revision's log. The returned context ends when the process exits.
func (s *Server) spawn(ctx context.Context, rev *revision, cmd *exec.Cmd) (context.Context, error) {
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	errOut, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	alive, exited := context.WithCancel(ctx)
	s.running.Go(func() {
		defer exited()
		var reading sync.WaitGroup
		reading.Go(func() { s.collect(rev, stdout, out) })
		reading.Go(func() { s.collect(rev, stderr, errOut) })
		reading.Wait()
		_ = cmd.Wait() // Only the exit code matters.
		if ctx.Err() == nil {
			s.lockAndLog(rev, system, fmt.Sprintf("Container called exit(%d).", cmd.ProcessState.ExitCode()))
		}
	})
	return alive, nil
}

func (s *Server) collect(rev *revision, stream logStream, output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		s.lockAndLog(rev, stream, lines.Text())
	}
}
