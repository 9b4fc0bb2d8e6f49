package preview

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// Logs arrive late and have a small quota. The first look comes just after
	// the failure is reported, and each later one after twice as long, until
	// two agree or logsDeadline passes.
	firstLogLook  = time.Second
	secondLogLook = 15 * time.Second
	logsDeadline  = 2 * time.Minute

	maxLogLines     = 30
	maxLogLineBytes = 300
	maxLogBytes     = 3000
)

// fetchLogs adds its last log lines to each failure that is due for them. Logs
// are a courtesy: no trouble with them holds anything up.
func (p *pass) fetchLogs(ctx context.Context) {
	if !p.rec.Options.Logs {
		return
	}
	hooks := &p.rec.Hooks
	hooks.Left = p.withLogs(ctx, spec.Ref{}, hooks.Left)
	if p.rec.Verdict.Reason != ledger.Deploy {
		return
	}
	hooks.Failure = p.withLogs(ctx, spec.Ref{}, p.rec.HookFailure())
	for i := range p.rec.Services {
		service := &p.rec.Services[i]
		service.Failure = p.withLogs(ctx, service.Ref, service.Failure)
	}
}

func (p *pass) withLogs(ctx context.Context, service spec.Ref, failure *ledger.Failure) *ledger.Failure {
	if failure == nil {
		return nil
	}
	if p.reached(failure.LogsDue) {
		var lines []string
		var err error
		switch {
		case failure.Build != "":
			lines, err = p.Cloud.Logs.BuildTail(ctx, service.Project, failure.Build, maxLogLines)
		case failure.Execution != "":
			lines, err = p.Cloud.Logs.ExecutionTail(ctx, failure.Job, failure.Execution, maxLogLines)
		default:
			lines, err = p.Cloud.Logs.Tail(ctx, service, failure.Revision, maxLogLines)
		}
		failure = new(*failure)
		p.noteLogs(ctx, failure, lines, err)
	}
	p.reportAt(failure.LogsDue)
	return failure
}

func (p *pass) noteLogs(ctx context.Context, failure *ledger.Failure, lines []string, err error) {
	waited := p.Now().Sub(failure.At)
	failure.LogsDue = p.Now().Add(waited + firstLogLook)
	if err != nil {
		p.log(ctx, slog.LevelWarn, "could not read logs", slog.Any("error", err))
		if cause := fault.Of(err); cause.Kind == fault.Refused || waited > 10*logsDeadline {
			failure.LogsDue = time.Time{}
		} else if cause.RetryAt.After(failure.LogsDue) {
			failure.LogsDue = p.clock().RetryTime(cause, 0)
		}
		return
	}
	lines = logTail(lines)
	switch {
	case waited >= logsDeadline || len(lines) > 0 && slices.Equal(lines, failure.Logs):
		failure.LogsDue = time.Time{}
	case len(lines) > 0:
		failure.LogsDue = p.Now().Add(max(waited, secondLogLook))
	}
	if len(lines) > 0 {
		failure.Logs = lines
	}
}

// logTail makes log entries fit to be stored. They are masked together and
// before they are cut, since a key can span many.
func logTail(entries []string) []string {
	text := strings.TrimSpace(report.Mask(strings.Join(entries, "\n")))
	if text == "" {
		return nil
	}
	lines := strings.Split(text, "\n")
	first, size := len(lines), 0
	for first > 0 && len(lines)-first < maxLogLines {
		line := report.Cut(lines[first-1], maxLogLineBytes)
		if size += len(line) + 1; size > maxLogBytes {
			break
		}
		first--
		lines[first] = line
	}
	return slices.Clone(lines[first:])
}
