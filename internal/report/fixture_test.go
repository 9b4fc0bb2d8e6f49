package report_test

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	head    = "3f9c2ab71d0e4c58a6b9e2f07c41d8a5b3e69f10"
	earlier = "81d44e0c9b7a4f2e8d3c5a6b1f0e9d7c2b4a8e35"
	account = "previews@acme-previews.iam.gserviceaccount.com"
)

// edit is one difference from a ready preview of one service.
type edit func(*ledger.Preview)

func record(edits ...edit) *ledger.Preview {
	p := &ledger.Preview{
		Pull: ledger.Pull{
			Facts:      ledger.Facts{Head: head, Open: true},
			Repository: "acme/shop",
			Number:     69,
			Author:     "maya",
			URL:        "https://github.com/acme/shop/pull/69",
		},
		Options:     ledger.Options{Path: ".github/preview.yaml", Primary: "backend", TTL: 7 * 24 * time.Hour},
		HasReported: true, ActiveAt: time.Date(2026, 3, 2, 9, 30, 0, 0, time.UTC),
		Attempt: ledger.Attempt{Seq: 2, Commit: head}, State: ledger.Ready,
		Services:  []ledger.Service{service("backend")},
		Resources: []ledger.Resource{{Kind: ledger.KindService}},
	}
	for _, apply := range edits {
		apply(p)
	}
	return p
}

func service(name string) ledger.Service {
	id := name + "-gh-69"
	return ledger.Service{
		Name: name, Ref: spec.Ref{Project: "acme-previews", Region: "us-central1", Name: id},
		URL: "https://" + id + "-314159265358.us-central1.run.app", Attempt: 2, State: ledger.Ready,
		Profile: ledger.Profile{
			Access: spec.AccessPublic, Account: account, Port: 8080, MilliCPU: 1000, MemoryBytes: 512 << 20, CPUIdle: true,
		},
		Images: ledger.Images{
			Image: ledger.Image{Reference: "us-docker.pkg.dev/acme/shop/" + name + ":" + head, Digest: "sha256:1"},
		},
		Rollout: ledger.Rollout{Accepted: true, Serving: head, Revision: id + "-00001-abc"},
	}
}

func first(change func(*ledger.Service)) edit {
	return func(p *ledger.Preview) { change(&p.Services[0]) }
}

// in puts the first service in a state, with nothing serving.
func in(state ledger.State) edit {
	return func(p *ledger.Preview) {
		s := &p.Services[0]
		p.State, s.State, s.Accepted, s.Serving, s.Revision = state, state, false, "", ""
	}
}

func servingEarlier(p *ledger.Preview) {
	p.Services[0].Serving, p.Services[0].Revision = earlier, "backend-gh-69-00001-abc"
}

func second(p *ledger.Preview)     { p.Services = append(p.Services, service("web")) }
func fork(p *ledger.Preview)       { p.Pull.Fork = true }
func noWait(p *ledger.Preview)     { p.Options.NoWait, p.Services[0].Accepted = true, true }
func ownNothing(p *ledger.Preview) { p.Services, p.Resources = nil, nil }

func because(state ledger.State, reason ledger.Reason, details ...string) edit {
	return func(p *ledger.Preview) {
		p.State, p.Verdict = state, ledger.Verdict{Reason: reason, Details: details, Cap: 10}
	}
}

func failed(cause fault.Cause, message string) edit {
	return func(p *ledger.Preview) {
		in(ledger.Failed)(p)
		p.Services[0].Failure = &ledger.Failure{Cause: cause, Message: message, Revision: "backend-gh-69-00002-def"}
	}
}

func logged(lines ...string) edit {
	return func(p *ledger.Preview) { p.Options.Logs, p.Services[0].Failure.Logs = true, lines }
}

func delayed(state ledger.State, cause fault.Cause, message string) edit {
	return func(p *ledger.Preview) {
		in(ledger.Deploying)(p)
		p.State, p.Delay = state, ledger.Delay{Cloud: true, Lasting: true, Cause: cause, Message: message}
	}
}

func replied(kind ledger.ReplyKind, verb ledger.Verb, argument string) edit {
	return func(p *ledger.Preview) {
		p.Controls.Reply = ledger.Reply{Kind: kind, Command: ledger.Command{Verb: verb, Argument: argument, Author: "sam"}}
	}
}
