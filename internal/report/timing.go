package report

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Timing says how long each phase of an attempt took, such as "source 2 s · build 1 min 5 s". It
// leaves out the phases that the attempt did not need.
func Timing(t ledger.Timing) string {
	var parts []string
	add := func(phase string, took time.Duration) {
		if took > 0 {
			parts = append(parts, phase+" "+elapsed(took))
		}
	}
	add("source", t.Source)
	add("queue", t.Queue)
	add("build", t.Build)
	add("hooks", t.Hooks)
	add("rollout", t.Rollout)
	return strings.Join(parts, " · ")
}

func elapsed(d time.Duration) string {
	seconds := int(d.Round(time.Second).Seconds())
	switch {
	case d < time.Second:
		return "under 1 s"
	case seconds < 60:
		return fmt.Sprintf("%d s", seconds)
	default:
		return fmt.Sprintf("%d min %d s", seconds/60, seconds%60)
	}
}

func timingParagraph(p *ledger.Preview) string {
	text := Timing(p.Attempt.Timing)
	if p.State != ledger.Ready || text == "" {
		return ""
	}
	return "<sub>Time taken: " + text + ".</sub>"
}

var postedTiming = regexp.MustCompile(`\n\n<sub>Time taken: .*</sub>`)

// WithoutTiming returns a comment's body without the paragraph about timing.
func WithoutTiming(body string) string { return postedTiming.ReplaceAllString(body, "") }
