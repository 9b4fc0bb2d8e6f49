// Package logging writes structured logs in the form that Cloud Logging reads.
package logging

import (
	"context"
	"io"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/terminal"
)

// New returns a logger that writes one JSON object a line. Errors quote other
// systems, so credential-shaped text in them is masked.
func New(w io.Writer, level slog.Level) *slog.Logger {
	handler := slog.NewJSONHandler(terminal.Writer(w), &slog.HandlerOptions{Level: level, ReplaceAttr: rename})
	return slog.New(traced{handler})
}

// traced ties a line to the trace that it was written in.
type traced struct{ slog.Handler }

func (h traced) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record = record.Clone()
		record.AddAttrs(slog.String("logging.googleapis.com/trace", span.TraceID().String()),
			slog.String("logging.googleapis.com/spanId", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{h.Handler.WithAttrs(attrs)} }

func (h traced) WithGroup(name string) slog.Handler { return traced{h.Handler.WithGroup(name)} }

func rename(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && attr.Key == slog.MessageKey {
		return slog.Attr{Key: "message", Value: attr.Value}
	}
	if attr.Value.Kind() != slog.KindAny {
		return attr
	}
	switch value := attr.Value.Any().(type) {
	case slog.Level:
		if value == slog.LevelWarn {
			return slog.String("severity", "WARNING")
		}
		return slog.String("severity", value.String())
	case error:
		return slog.String(attr.Key, report.Mask(value.Error()))
	default:
		return attr
	}
}
