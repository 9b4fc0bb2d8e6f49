package logging_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/logging"
)

func TestALineIsWhatCloudLoggingReads(t *testing.T) {
	for level, want := range map[slog.Level]string{
		slog.LevelDebug: "DEBUG", slog.LevelInfo: "INFO", slog.LevelWarn: "WARNING", slog.LevelError: "ERROR",
	} {
		var out bytes.Buffer
		logging.New(&out, slog.LevelDebug).Log(t.Context(), level, "two\nlines", "pr", 69)
		var got struct {
			Time              time.Time
			Severity, Message string
			PR                int
		}
		err := json.Unmarshal(out.Bytes(), &got)
		if err != nil || got.Time.IsZero() || got.Severity != want || got.Message != "two\nlines" || got.PR != 69 ||
			strings.Count(out.String(), "\n") != 1 {
			t.Errorf("at %s: %q, %v", level, out.String(), err)
		}
	}
}

func TestTheLevelFiltersAndErrorsAreMasked(t *testing.T) {
	var out bytes.Buffer
	log := logging.New(&out, slog.LevelWarn)
	log.Info("quiet")
	log.Warn("failed", "error", errors.New("refused ghs_"+strings.Repeat("FAKE", 10)))
	if got := out.String(); strings.Contains(got, "quiet") || strings.Contains(got, "FAKE") ||
		!strings.Contains(got, `"error":"refused `) {
		t.Errorf("logged %s", got)
	}
}
