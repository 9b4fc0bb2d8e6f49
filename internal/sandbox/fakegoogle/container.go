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

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// runContainer starts c as a local process that runs until ctx ends. It returns the process's address when the startup
// probe has passed. The process listens on a free loopback port instead of the container's port, so that many revisions
// can run at once.
func (s *Server) runContainer(
	ctx context.Context, rev *revision, c *runpb.Container, command, env []string,
) (string, *failure) {
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return "", s.cannotStart(rev, c, err)
	}
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], c.GetArgs())...)
	// Without BOT_LISTEN, the bot would listen beyond loopback.
	cmd.Env = slices.Concat(env, []string{"PORT=" + port, "BOT_LISTEN=" + address})
	alive, err := s.spawn(ctx, rev, c, cmd)
	if err != nil {
		return "", s.cannotStart(rev, c, err)
	}

	target := probeTarget{port: rev.appPort(), address: address, boot: bootAllowance}
	if c == rev.container() {
		target.port = rev.port()
	}
	if err := passProbe(alive, c, target); err != nil {
		exited := alive.Err() != nil
		s.lockAndLog(rev, c, system, err.Error())
		if exited || c.GetStartupProbe().GetTcpSocket() != nil {
			return "", NeverListens.failure(rev, c)
		}
		return "", FailsProbe.failure(rev, c)
	}
	return address, nil
}

func (s *Server) cannotStart(rev *revision, c *runpb.Container, err error) *failure {
	s.lockAndLog(rev, c, system, "Application failed to start: "+err.Error())
	return NeverListens.failure(rev, c)
}

// spawn starts cmd and sends its output to the revision's log. The returned context ends when the process exits.
func (s *Server) spawn(ctx context.Context, rev *revision, c *runpb.Container, cmd *exec.Cmd) (context.Context, error) {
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
		reading.Go(func() { s.collect(rev, c, stdout, out) })
		reading.Go(func() { s.collect(rev, c, stderr, errOut) })
		reading.Wait()
		_ = cmd.Wait() // Only the exit code matters.
		if ctx.Err() == nil {
			s.lockAndLog(rev, c, system, fmt.Sprintf("Container called exit(%d).", cmd.ProcessState.ExitCode()))
		}
	})
	return alive, nil
}

func (s *Server) collect(rev *revision, c *runpb.Container, stream logStream, output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		s.lockAndLog(rev, c, stream, lines.Text())
	}
}
