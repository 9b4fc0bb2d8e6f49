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

// Timed is a call, with when it took effect.
type Timed struct {
	wire.Call
	At time.Time
}

// Timeline notes when calls take effect. It is safe for concurrent use.
type Timeline struct {
	mu    sync.Mutex
	calls []Timed
	// said holds when a comment first gave a state for a commit.
	said map[[2]string]time.Time
}

var markerInCall = regexp.MustCompile(`previewbot state=(\w+) sha=(\w*)`)

// Time records every call from now on that no earlier fault takes, and adds a
// round trip to it: half on the way there, and half on the way back.
func (w *World) Time(roundTrip time.Duration) *Timeline {
	t := &Timeline{said: map[[2]string]time.Time{}}
	w.Tap.Inject(wire.Fault{Delay: roundTrip / 2, After: func(call wire.Call) {
		t.note(call)
		time.Sleep(roundTrip / 2)
	}})
	return t
}

func (t *Timeline) note(call wire.Call) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, Timed{call, now})
	if call.Op != fakegithub.CreateComment && call.Op != fakegithub.EditComment || call.Status >= http.StatusBadRequest {
		return
	}
	if m := markerInCall.FindSubmatch(call.Body); m != nil {
		if key := [2]string{string(m[1]), string(m[2])}; t.said[key].IsZero() {
			t.said[key] = now
		}
	}
}

// Said returns when a comment first gave a state for a commit, or zero.
func (t *Timeline) Said(state, sha string) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.said[[2]string{state, sha}]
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
