package sandbox

import (
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// PID is the bot's process id.
func (b *Bot) PID() int { return b.cmd.Process.Pid }

// Timed is a call and the time when it took effect.
type Timed struct {
	wire.Call
	At time.Time
}

// Timeline records when calls take effect. It is safe for concurrent use.
type Timeline struct {
	mu    sync.Mutex
	calls []Timed
	// reported holds the time when a comment first reported each state for each commit.
	reported map[[2]string]time.Time
}

var markerInCall = regexp.MustCompile(`previewbot state=(\w+) sha=(\w*)`)

// Time records every later call, except calls that match an earlier fault. It also delays each recorded
// call by one round trip: half before the call takes effect, and half after.
func (w *World) Time(roundTrip time.Duration) *Timeline {
	t := &Timeline{reported: map[[2]string]time.Time{}}
	w.Tap.Inject(wire.Fault{Delay: roundTrip / 2, After: func(call wire.Call) {
		t.record(call)
		time.Sleep(roundTrip / 2)
	}})
	return t
}

func (t *Timeline) record(call wire.Call) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, Timed{call, now})
	if call.Op != fakegithub.CreateComment && call.Op != fakegithub.EditComment || call.Status >= http.StatusBadRequest {
		return
	}
	if m := markerInCall.FindSubmatch(call.Body); m != nil {
		if key := [2]string{string(m[1]), string(m[2])}; t.reported[key].IsZero() {
			t.reported[key] = now
		}
	}
}

// ReportedAt returns when a comment first reported a state for a commit, or the zero time.
func (t *Timeline) ReportedAt(state, sha string) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reported[[2]string{state, sha}]
}

// Len is the number of calls so far.
func (t *Timeline) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.calls)
}

// Since returns the calls after the first n.
func (t *Timeline) Since(n int) []Timed {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.calls[n:])
}
