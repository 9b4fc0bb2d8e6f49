package plan

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	oldHead = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newHead = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

// openRecord is of an open pull request that was pushed to an hour before noon.
func openRecord() *ledger.Record {
	return &ledger.Record{Preview: ledger.Preview{
		Pull:        ledger.Pull{Facts: ledger.Facts{Head: newHead, Open: true, Base: "main"}, Author: "maya"},
		HasReported: true, ActiveAt: noon().Add(-time.Hour), Options: ledger.Options{TTL: 2 * time.Hour},
		Attempt: ledger.Attempt{Seq: 1, Commit: newHead},
	}}
}

func TestDecide(t *testing.T) {
	type (
		R = ledger.Record
		S = Inputs
	)
	var (
		draft     = func(r *R, _ *S) { r.Pull.Draft = true }
		fork      = func(r *R, _ *S) { r.Pull.Fork = true }
		bot       = func(r *R, _ *S) { r.Pull.Bot, r.Pull.Author = true, "Renovate[bot]" }
		requested = func(r *R, _ *S) { r.Controls.Requested = true }
		unseen    = func(r *R, _ *S) { r.HasReported = false }
		running   = func(r *R, _ *S) { r.Resources = []ledger.Resource{{Kind: ledger.KindService}} }
		overdue   = func(r *R, s *S) { s.Now = r.ExpiresAt() }
		broken    = func(_ *R, s *S) { s.Config.File, s.Config.Problems = nil, []string{"bad"} }
		when      = func(w config.When) func(*R, *S) { return func(_ *R, s *S) { s.Config.File.When = w } }
		stopped   = func(commit string) func(*R, *S) { return func(r *R, _ *S) { r.Controls.Stopped = commit } }
		approved  = func(commit string) func(*R, *S) { return func(r *R, _ *S) { r.Controls.Approved = commit } }
	)
	for want, cases := range map[ledger.Reason][][]func(*R, *S){
		ledger.Deploy: {
			{}, {draft, when(config.When{Drafts: true})}, {draft, requested},
			{bot, when(config.When{Bots: []string{"renovate[bot]"}})},
			{when(config.When{Label: "preview"}), func(r *R, _ *S) { r.Pull.Labels = []string{"Preview"} }},
			{when(config.When{Base: []string{"release/*", "ma*"}})}, {stopped(oldHead)}, {fork, approved(newHead)},
		},
		ledger.NotOwner:      {{func(_ *R, s *S) { s.OwnerAllowed = false }, requested}},
		ledger.Closed:        {{func(r *R, _ *S) { r.Pull.Open = false }, broken, requested}},
		ledger.NoConfig:      {{func(_ *R, s *S) { s.Config = Config{} }, requested}},
		ledger.Idle:          {{unseen, overdue}},
		ledger.Stopped:       {{stopped(newHead)}, {stopped(newHead), broken}, {stopped(newHead), overdue}},
		ledger.Expired:       {{overdue}, {overdue, requested}, {overdue, broken, running}, {overdue, fork, running}},
		ledger.IsDraft:       {{draft}, {draft, overdue}, {draft, fork, approved(newHead)}},
		ledger.IsBot:         {{bot}},
		ledger.NeedsLabel:    {{when(config.When{Label: "preview"})}},
		ledger.OtherBase:     {{when(config.When{Base: []string{"release/*"}}), draft}},
		ledger.NoForks:       {{fork, approved(newHead), requested, func(_ *R, s *S) { s.ForksRun = false }}},
		ledger.NeedsApproval: {{fork}, {fork, requested}, {fork, approved(oldHead)}, {fork, overdue}},
		ledger.BadConfig:     {{broken}, {broken, overdue}},
	} {
		for i, edits := range cases {
			rec, in := openRecord(), S{Now: noon(), OwnerAllowed: true, ForksRun: true}
			in.Config = Config{Path: "preview.yaml", File: &config.File{}}
			for _, edit := range edits {
				edit(rec, &in)
			}
			if got := Decide(rec, in).Reason; got != want {
				t.Errorf("case %d of %q gives %q", i, want, got)
			}
		}
	}
}
