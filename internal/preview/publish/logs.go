package publish

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// Logs reads the last entries that containers wrote, oldest first. Entries arrive late.
type Logs interface {
	Tail(ctx context.Context, ref spec.Ref, revision string, entries int) ([]string, error)
	BuildTail(ctx context.Context, project, id string, entries int) ([]string, error)
	ExecutionTail(ctx context.Context, job spec.Ref, execution string, entries int) ([]string, error)
}

const (
	// Logs arrive late and have a small quota. So each read after the first comes after
	// twice as long, until two reads agree or logsDeadline passes.
	secondLogLook = 15 * time.Second
	logsDeadline  = 2 * time.Minute
	// logErrorsDeadline is how long reads that fail are retried.
	logErrorsDeadline = 10 * logsDeadline

	maxLogLines     = 30
	maxLogLineBytes = 300
	maxLogBytes     = 3000
)

// fetchLogs adds the last log lines to each failure that is due for them. Logs are
// optional, so an error in reading them holds nothing up.
func (r *reporter) fetchLogs(ctx context.Context) {
	if !r.rec.Options.Logs {
		return
	}
	hooks := &r.rec.Hooks
	hooks.Left = r.withLogs(ctx, spec.Ref{}, hooks.Left)
	if r.rec.Verdict.Reason != ledger.Deploy {
		return
	}
	hooks.Failure = r.withLogs(ctx, spec.Ref{}, r.rec.HookFailure())
	for i := range r.rec.Services {
		service := &r.rec.Services[i]
		service.Failure = r.withLogs(ctx, service.Ref, service.Failure)
	}
}

// withLogs returns a copy of a failure whose logs are due, because clones of a record
// share their failures. It returns any other failure as it is.
func (r *reporter) withLogs(ctx context.Context, service spec.Ref, failure *ledger.Failure) *ledger.Failure {
	if failure == nil {
		return nil
	}
	if r.Clock.Reached(failure.LogsDue) {
		entries, err := r.readLogs(ctx, service, failure)
		failure = new(*failure)
		r.recordLogs(ctx, failure, entries, err)
	}
	r.dueAt(failure.LogsDue)
	return failure
}

func (r *reporter) readLogs(ctx context.Context, service spec.Ref, failure *ledger.Failure) ([]string, error) {
	switch {
	case failure.Build != "":
		return r.Logs.BuildTail(ctx, service.Project, failure.Build, maxLogLines)
	case failure.Execution != "":
		return r.Logs.ExecutionTail(ctx, failure.Job, failure.Execution, maxLogLines)
	default:
		return r.Logs.Tail(ctx, service, failure.Revision, maxLogLines)
	}
}

// recordLogs stores the result of a read in the failure, with the time of the next read.
func (r *reporter) recordLogs(ctx context.Context, failure *ledger.Failure, entries []string, err error) {
	waited := r.Clock.Since(failure.At)
	failure.LogsDue = r.Clock.In(waited + schedule.FirstLogLook)
	if err != nil {
		r.Log.WarnContext(ctx, "could not read logs", slog.Any("error", err))
		cause := fault.Of(err)
		if cause.Kind == fault.Refused || waited > logErrorsDeadline {
			failure.LogsDue = time.Time{}
		} else if cause.RetryAt.After(failure.LogsDue) {
			failure.LogsDue = r.Clock.RetryTime(cause, 0)
		}
		return
	}
	lines := logTail(entries)
	readsAgree := len(lines) > 0 && slices.Equal(lines, failure.Logs)
	switch {
	case readsAgree || waited >= logsDeadline:
		failure.LogsDue = time.Time{}
	case len(lines) > 0:
		failure.LogsDue = r.Clock.In(max(waited, secondLogLook))
	}
	if len(lines) > 0 {
		failure.Logs = lines
	}
}

// logTail makes log entries fit to be stored. They are masked together and
// before they are cut, since a private key can span many entries.
func logTail(entries []string) []string {
	text := strings.TrimSpace(report.Mask(strings.Join(entries, "\n")))
	if text == "" {
		return nil
	}
	lines := strings.Split(text, "\n")
	first, size := len(lines), 0
	for first > 0 && len(lines)-first < maxLogLines {
		line := report.Cut(lines[first-1], maxLogLineBytes)
		size += len(line) + 1
		if size > maxLogBytes {
			break
		}
		first--
		lines[first] = line
	}
	return slices.Clone(lines[first:])
}
