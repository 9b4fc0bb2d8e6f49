// Package logging writes structured logs in the form that Cloud Logging reads.
package logging

import (
	"io"
	"log/slog"

	"github.com/previewbot/previewbot/internal/report"
)

// New returns a logger that writes one JSON object a line. Errors quote other
// systems, so credential-shaped text in them is masked.
func New(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: rename}))
}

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
