package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/control"
)

// attempt is one try at one commit.
type attempt struct {
	Seq     int
	Commit  string
	Started time.Time
	Steps   []step
	// Superseded means that a later attempt began before it had ended.
	Superseded bool
}

// step is a phase, which Took some time, or else an outcome.
type step struct {
	State       ledger.State
	Label, Note string
	At          time.Time
	Phase       bool
	Running     bool
	Took        time.Duration
	// X and Width place a phase among the attempt's others, in percent.
	X, Width float64
}

// timeline returns a preview's attempts, newest first.
func timeline(p *ledger.Preview, now time.Time) []attempt {
	events := p.History
	// The history has only changes of state, and a new attempt may start in the same state.
	unrecorded := len(events) > 0 && events[len(events)-1].Attempt != p.Attempt.Seq
	if unrecorded && (control.Transient(p.State, p.Verdict.Reason) || p.Verdict.Reason != ledger.Deploy) {
		events = append(slices.Clone(events), ledger.Event{
			At: p.Attempt.Started, Started: p.Attempt.Started, Attempt: p.Attempt.Seq, Commit: p.Attempt.Commit,
			State: p.State, Reason: p.Verdict.Reason,
		})
	}
	var attempts []attempt
	for i, event := range events {
		if i == 0 || event.Attempt != events[i-1].Attempt {
			next := attempt{Seq: event.Attempt, Commit: event.Commit, Started: cmp.Or(event.Started, event.At)}
			first := step{State: ledger.Queued, Label: "Starting", At: next.Started, Phase: true}
			if i > 0 {
				attempts[len(attempts)-1].end(next.Started, false)
				before := events[i-1]
				if before.Reason == ledger.Deploy && control.Transient(before.State, before.Reason) {
					first = stepOf(ledger.Event{State: before.State, At: next.Started})
				}
			}
			if event.At.After(next.Started) {
				next.Steps = []step{first}
			}
			attempts = append(attempts, next)
		}
		current := &attempts[len(attempts)-1]
		current.Steps = append(current.Steps, stepOf(event))
	}
	if len(attempts) > 0 {
		attempts[len(attempts)-1].end(now, true)
	}
	slices.Reverse(attempts)
	return attempts
}

func stepOf(event ledger.Event) step {
	s := step{
		State: event.State, Label: capital(event.State), At: event.At,
		Note:  strings.ReplaceAll(cmp.Or(string(event.Reason), string(event.Cause)), "-", " "),
		Phase: inProgress(event.State),
	}
	if event.State == ledger.Waiting && event.Reason.Removes() {
		s.Label = "Removing"
	}
	return s
}

// end sets how long each phase took. The last phase lasts until at.
func (a *attempt) end(at time.Time, running bool) {
	var total time.Duration
	for i := len(a.Steps) - 1; i >= 0; i-- {
		if s := &a.Steps[i]; s.Phase {
			s.Took = max(0, at.Sub(s.At))
			total += s.Took
		}
		at = a.Steps[i].At
	}
	var x float64
	for i := range a.Steps {
		s := &a.Steps[i]
		s.X, s.Width = x, 100*float64(s.Took)/float64(max(1, total))
		x += s.Width
	}
	if last := &a.Steps[len(a.Steps)-1]; last.Phase {
		last.Running, a.Superseded = running, !running
	}
}
