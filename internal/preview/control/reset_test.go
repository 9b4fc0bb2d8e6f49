package control

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestReset(t *testing.T) {
	for name, test := range map[string]struct {
		change            func(*ledger.Record)
		stranger, noForks bool
		problem, want     ledger.ReplyKind
	}{
		"ready":         {},
		"failed":        {change: func(r *ledger.Record) { r.State = ledger.Failed }},
		"once more":     {change: func(r *ledger.Record) { r.Controls.Reset = "comment-3" }},
		"approved fork": {change: func(r *ledger.Record) { r.Pull.Fork, r.Controls.Approved = true, newHead }},
		"stranger":      {stranger: true, want: ledger.ReplyForbidden},
		"near miss":     {problem: ledger.ReplyExtraWords, want: ledger.ReplyExtraWords},
		"closed":        {change: func(r *ledger.Record) { r.Pull.Open = false }, want: ledger.ReplyClosed},
		"no database":   {change: func(r *ledger.Record) { r.Databases = nil }, want: ledger.ReplyNoDatabase},
		"stopped":       {change: func(r *ledger.Record) { r.Verdict.Reason = ledger.Stopped }, want: ledger.ReplyNoDatabase},
		"forks are off": {change: func(r *ledger.Record) { r.Pull.Fork = true }, noForks: true, want: ledger.ReplyNoForks},
		"fork with a new head": {
			change: func(r *ledger.Record) { r.Pull.Fork, r.Controls.Approved = true, oldHead }, want: ledger.ReplyApprove,
		},
	} {
		rec := openRecord()
		rec.State, rec.Databases = ledger.Ready, []ledger.Database{{Name: "main", Ready: true}}
		if test.change != nil {
			test.change(rec)
		}
		before := rec.Clone()
		command := ledger.Command{
			ID: "comment-10", Verb: ledger.VerbReset, Actor: ledger.ActorCommenter, Comment: 10, Problem: test.problem,
		}
		if got := applyCommand(rec, command, !test.stranger, !test.noForks, noon()); got != test.want {
			t.Errorf("%s: the reply is %q, want %q", name, got, test.want)
		}
		if test.want != "" {
			if diff := cmp.Diff(before.Preview, rec.Preview); diff != "" {
				t.Errorf("%s: a refused reset changed the record:\n%s", name, diff)
			}
			continue
		}
		want := before.Controls
		want.Reset = command.ID
		if diff := cmp.Diff(want, rec.Controls); diff != "" || rec.Attempt.Seq != 2 || !rec.ActiveAt.Equal(noon()) {
			t.Errorf("%s: attempt %d, active at %v, controls (-want +got):\n%s", name, rec.Attempt.Seq, rec.ActiveAt, diff)
		}
	}
}

func TestAResetThatArrivesAfterALaterOneDropsNothing(t *testing.T) {
	rec := openRecord()
	rec.State, rec.Databases, rec.Controls.Reset = ledger.Ready, []ledger.Database{{Name: "main"}}, ledger.CommentID(11)
	before := rec.Clone()
	late := ledger.Command{ID: ledger.CommentID(10), Verb: ledger.VerbReset, Actor: ledger.ActorCommenter, Comment: 10}
	if reply := applyCommand(rec, late, true, true, noon()); reply != "" {
		t.Errorf("the reply is %q", reply)
	}
	if diff := cmp.Diff(before.Preview, rec.Preview); diff != "" {
		t.Errorf("the record changed:\n%s", diff)
	}
}
