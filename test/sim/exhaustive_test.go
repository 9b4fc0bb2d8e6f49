package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// beat is one thing that happens in a story, some time after the one before.
type beat struct {
	after time.Duration
	do    func(g *github, p *pull)
}

type story struct {
	name  string
	first commit
	fork  bool
	// setUp may be nil. It runs before the replicas start.
	setUp func(*world)
	// faultsFrom skips an opening that other stories have tried every fault on.
	faultsFrom time.Duration
	beats      []beat
}

func pushing(after time.Duration, c commit) beat {
	return beat{after, func(g *github, p *pull) { g.push(p, c) }}
}

func closing(after time.Duration) beat { return beat{after, (*github).close} }

func saying(after time.Duration, author string, verb ledger.Verb) beat {
	return beat{after, func(g *github, p *pull) { g.say(p, author, verb) }}
}

func stories() []story {
	meddling := func(after time.Duration, how mishap) beat {
		return beat{after, func(g *github, _ *pull) { g.cloud.meddle(how) }}
	}
	return []story{
		{name: "open"},
		{name: "fail then fix", first: commit{breaks: atStart}, beats: []beat{pushing(time.Minute, commit{}), closing(time.Minute)}},
		{name: "push mid-deploy", beats: []beat{pushing(2*time.Second, commit{config: twoServices})}},
		{name: "close mid-create", beats: []beat{closing(900 * time.Millisecond)}},
		{name: "close and reopen", first: commit{config: private}, beats: []beat{closing(time.Minute), {600 * time.Millisecond, (*github).reopen}}},
		{name: "expiry", first: commit{config: shortLived}, beats: []beat{{15 * time.Minute, func(*github, *pull) {}}}},
		{name: "own account given up", first: commit{config: ownAccount}, beats: []beat{pushing(time.Second, commit{breaks: atStart})}},
		{name: "ledger lost under a new account", first: commit{config: ownAccount}, beats: []beat{{0, func(g *github, _ *pull) { g.loseLedgerOnceAccountShows() }}, {time.Minute, func(*github, *pull) {}}}},
		{name: "two heads in one second", beats: []beat{pushing(700*time.Millisecond, commit{config: twoServices})}},
		{name: "build, break, close mid-build", first: commit{config: built}, beats: []beat{
			pushing(2*time.Minute, commit{config: built, breaks: inBuild}), pushing(5*time.Second, commit{config: built}), closing(5 * time.Second),
		}},
		{name: "repaired, deleted and edited by hand", beats: []beat{
			meddling(time.Minute, editByHand), meddling(6*time.Minute, deleteByHand),
			{time.Second, func(g *github, p *pull) { g.notify(p, ledger.Note{}, func() {}) }},
			meddling(30*time.Second, editByHand), meddling(time.Second, editByHand),
		}},
		{name: "gateway", first: commit{config: reviewers}, beats: []beat{closing(3 * time.Minute)}},
		{name: "hooks", first: commit{config: hooked}, beats: []beat{pushing(2*time.Minute, commit{config: hooked, breaks: inMigrate}), closing(time.Minute)}},
		{name: "teardown fails", first: commit{config: hooked, breaks: inTeardown}, beats: []beat{closing(2 * time.Minute)}},
		{name: "reopen mid-teardown", first: commit{config: hooked}, beats: []beat{closing(2 * time.Minute), {7 * time.Second, (*github).reopen}}},
		{name: "fork", fork: true, beats: []beat{
			saying(10*time.Second, maintainer, ledger.VerbApprove), pushing(time.Minute, commit{}), saying(time.Second, stranger, ledger.VerbApprove),
		}},
		{name: "stop and redeploy", beats: []beat{saying(time.Minute, maintainer, ledger.VerbStop), saying(20*time.Second, maintainer, ledger.VerbRedeploy)}},
		{name: "bad config", first: commit{config: private}, beats: []beat{pushing(time.Minute, commit{config: misspelt})}},
		{name: "grant removed by hand", first: commit{config: ownAccount}, beats: []beat{
			{4 * time.Minute, func(g *github, _ *pull) { g.cloud.bindings = nil }}, pushing(0, commit{config: ownAccount}),
		}},
		{name: "own account", first: commit{config: ownAccount}, beats: []beat{pushing(4*time.Minute, commit{config: ownAccountOtherSecret}), closing(2 * time.Minute)}},
	}
}

// accessStories are about who may open a preview, the operator, and damage.
func accessStories() []story {
	const soon = 40 * time.Second
	goingPrivate := beat{time.Second, func(g *github, p *pull) { g.toggleVisibility(p.repo) }}
	refusing := beat{soon, func(_ *github, p *pull) { p.updatesRefused = true }}
	cursing := beat{soon, func(_ *github, p *pull) { p.cursed = true }}
	ruling := func(after time.Duration, r rules) beat {
		return beat{after, func(g *github, _ *pull) { g.changeRules(func(server *rules) { *server = r }) }}
	}
	opening := func(after time.Duration, repo int64, number int) beat {
		return beat{after, func(g *github, _ *pull) { g.open(repo, number, commit{}, false) }}
	}
	commanding := func(after time.Duration, laptop rules, verb ledger.Verb) beat {
		return beat{after, func(g *github, p *pull) { g.command(laptop, p, verb) }}
	}
	all := []story{
		{name: "goes private", first: commit{config: routed}, beats: []beat{{2 * time.Minute, goingPrivate.do}}},
		{name: "goes private and updates are refused", beats: []beat{refusing, goingPrivate}},
		{name: "goes private and cannot be read", beats: []beat{cursing, goingPrivate}},
		{name: "public by choice", first: commit{config: public}, beats: []beat{
			{soon, goingPrivate.do}, ruling(soon, rules{noPublic: true}),
		}},
		{name: "viewer removed under a bad config", first: commit{config: private}, beats: []beat{
			pushing(soon, commit{config: misspelt}), ruling(10*time.Second, rules{viewersRemoved: 1}),
		}},
		{name: "owner dropped", first: commit{config: noConfig}, beats: []beat{
			opening(0, 2, 1), ruling(soon, rules{noLabs: true}), opening(time.Minute, 2, 2),
		}},
		{name: "shared and unshared", setUp: func(w *world) { w.github.repositories[0].Private = true }, beats: []beat{
			saying(3*time.Minute, maintainer, ledger.VerbShare), saying(time.Second, maintainer, ledger.VerbUnshare),
			saying(time.Second, stranger, ledger.VerbShare),
		}},
		{name: "destroy from a laptop", beats: []beat{
			opening(soon, 1, 70), opening(time.Second, 1, 71),
			commanding(5*time.Second, rules{uncapped: true}, ledger.VerbDestroy),
		}},
		{name: "redeploy and sweep by hand", beats: []beat{
			commanding(soon, rules{}, ledger.VerbRedeploy),
			{time.Second, func(g *github, _ *pull) { g.sweepByHand(rules{noPublic: true}) }},
		}},
		{name: "one name in two repositories", beats: []beat{
			saying(soon, maintainer, ledger.VerbStop), opening(15*time.Second, 2, 69),
			saying(10*time.Second, maintainer, ledger.VerbDeploy),
		}},
		{name: "config hidden", beats: []beat{
			{soon, func(g *github, p *pull) { g.hideConfig(p, 30*time.Second) }}, pushing(0, commit{}),
		}},
		{name: "moving tag", first: commit{config: movingTag}, beats: []beat{
			pushing(soon, commit{config: movingTag, imageAfter: 20 * time.Second}),
		}},
		{name: "fork builds", fork: true, beats: []beat{saying(time.Second, maintainer, ledger.VerbApprove)},
			setUp: func(w *world) { w.github.repositories[0].usual, w.rules.forkBuilds = built, true }},
		{name: "damaged document", setUp: func(w *world) { w.storage.allJSON = true }, beats: []beat{
			{soon, func(g *github, p *pull) { g.damageDocument(p.key.String()) }}, closing(time.Second),
		}},
	}
	for i := range all {
		all[i].faultsFrom = all[i].beats[0].after
	}
	return all
}

// tell plays a story with one fault at its nth call, and returns the calls that
// it made.
func (b *bench) tell(s story, nth int, m mishap, tracing bool) (*world, []site) {
	w := b.newWorld(1, "", tracing)
	if s.setUp != nil {
		s.setUp(w)
	}
	var sites []site
	w.choose = func(at site) mishap {
		if w.elapsed < s.faultsFrom {
			return none
		}
		if sites = append(sites, at); len(sites)-1 == nth {
			return m
		}
		return none
	}
	var p *pull
	at := 2 * time.Second
	w.after(at, func() { p = w.github.open(1, 69, s.first, s.fork) })
	for _, beat := range s.beats {
		at += beat.after
		w.after(at, func() { beat.do(w.github, p) })
	}
	w.play(at + time.Minute)
	return w, sites
}

// TestExhaustive tries every fault at every call of each story.
func TestExhaustive(t *testing.T) {
	collectRarely(t)
	for _, s := range slices.Concat(stories(), accessStories()) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			b := newBench()
			defer b.threads.close()
			clean, sites := b.tell(s, -1, none, true)
			if clean.violation != "" {
				t.Fatal(clean.failure("with no fault"))
			}
			runs := 0
			for nth, at := range sites {
				for _, m := range at {
					runs++
					w, _ := b.tell(s, nth, m, false)
					if w.reached[m] != 1 {
						t.Fatalf("%v did not strike at call %d", m, nth)
					}
					if w.violation != "" {
						w, _ = b.tell(s, nth, m, true)
						t.Fatal(w.failure(fmt.Sprintf("%v at call %d", m, nth)))
					}
				}
			}
			t.Logf("%d calls, %d runs", len(sites), runs)
		})
	}
}

// loseLedgerOnceAccountShows loses the ledger while an account can be read and
// not yet used.
func (w *world) loseLedgerOnceAccountShows() {
	w.after(time.Second, func() {
		if len(w.cloud.accounts) > 0 && w.elapsed >= w.cloud.accounts[0].visible {
			w.cloud.accounts[0].usable = w.elapsed + time.Minute
			w.loseLedger()
		}
		if !w.ledgerLost && w.faulty {
			w.loseLedgerOnceAccountShows()
		}
	})
}

// A replica that stalls before it revokes a grant wakes after the pull request
// was torn down, reopened and granted again.
func TestALateRevokeDoesNotOutlastTheNextGrant(t *testing.T) {
	b := newBench()
	defer b.threads.close()
	undone := 0
	for seed := range uint64(100) {
		w := b.newWorld(seed, "", true)
		var p *pull
		stalled := false
		w.choose = func(at site) mishap {
			if p == nil || p.Open || stalled || !slices.Equal(at, atRead) {
				return none
			}
			if stalled = slices.ContainsFunc(w.storage.record(p.key).Resources, func(r ledger.Resource) bool { return r.Sending }); stalled {
				return pause
			}
			return none
		}
		w.after(time.Second, func() { p = w.github.open(1, 69, commit{config: ownAccount}, false) })
		w.after(4*time.Minute, func() { w.github.close(p) })
		w.after(5*time.Minute+20*time.Second, func() { w.github.reopen(p) })
		if w.play(10 * time.Minute); w.violation != "" {
			t.Fatal(w.failure(fmt.Sprint("seed ", seed)))
		}
		if strings.Count(strings.Join(w.trace, "\n"), "set policy of preview-a [none] <nil>") > 4 {
			undone++
		}
	}
	if undone == 0 {
		t.Error("no revoke came late enough to undo a grant")
	}
}
