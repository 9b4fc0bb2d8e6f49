package quota

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// window holds the calls that count against a limit. The tap's lock guards it.
type window struct {
	limit int
	span  time.Duration
	calls []time.Time
}

// exceeds counts a call in every window, unless one of them is full.
func exceeds(windows ...*window) bool {
	for _, w := range windows {
		if n := len(w.calls); n >= w.limit && time.Since(w.calls[n-w.limit]) < w.span {
			return true
		}
	}
	for _, w := range windows {
		w.calls = append(w.calls, time.Now())
	}
	return false
}

func toRun(c wire.Call) bool { return strings.HasPrefix(string(c.Op), "run.") }

func toGitHub(c wire.Call) bool { return strings.HasPrefix(string(c.Op), "github.") }

// enforce makes the stand-ins refuse what is over a quota. A 304 counts as a
// call, which it does not at GitHub.
func enforce(tap *wire.Tap) {
	writes, reads := &window{limit: runWritesPerMinute, span: time.Minute}, &window{limit: runReadsPerMinute, span: time.Minute}
	tap.Inject(wire.Fault{Refuse: fakegoogle.WriteQuotaExceeded(), Match: func(c wire.Call) bool { return toRun(c) && c.Write && exceeds(writes) }})
	tap.Inject(wire.Fault{
		Refuse: fakegoogle.Refusal(codes.ResourceExhausted, "Quota exceeded for quota metric 'Read requests'"),
		Match:  func(c wire.Call) bool { return toRun(c) && !c.Write && exceeds(reads) },
	})
	for hour := range longest / time.Hour {
		reset, calls := time.Now().Add((hour+1)*time.Hour), &window{limit: callsPerHour, span: time.Hour}
		tap.Inject(wire.Fault{Refuse: fakegithub.RateExhausted(reset), Match: func(c wire.Call) bool {
			left := time.Until(reset)
			return left > 0 && left <= time.Hour && toGitHub(c) && c.Op != fakegithub.CreateToken && exceeds(calls)
		}})
	}
	minutely, hourly := &window{limit: contentPerMinute, span: time.Minute}, &window{limit: contentPerHour, span: time.Hour}
	tap.Inject(wire.Fault{Refuse: fakegithub.RateLimited(http.StatusForbidden, time.Minute), Match: func(c wire.Call) bool {
		return toGitHub(c) && c.Write && c.Method == http.MethodPost && exceeds(minutely, hourly)
	}})
}

func TestLeast(t *testing.T) {
	for pulls, want := range map[int]Times{
		20:  {rollout, rollout, rollout},
		180: {rollout, 2 * time.Minute, time.Hour + 2*time.Minute},
		500: {2*time.Minute + rollout, 6 * time.Minute, 3*time.Hour + 6*time.Minute},
		501: {2*time.Minute + rollout, time.Hour, 4 * time.Hour},
	} {
		if got := Least(pulls); got != want {
			t.Errorf("Least(%d) = %v, want %v", pulls, got, want)
		}
	}
}

func TestARefusedCallCountsNowhere(t *testing.T) {
	wide, narrow := &window{limit: 2, span: time.Hour}, &window{limit: 1, span: time.Hour}
	if got := [4]bool{exceeds(wide, narrow), exceeds(wide, narrow), exceeds(wide), exceeds(wide)}; got != [4]bool{false, true, false, true} {
		t.Errorf("refusals: %v", got)
	}
}
