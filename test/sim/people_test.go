package sim

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// flavour is a commit's config.
type flavour int

const (
	plain flavour = iota
	twoServices
	withSecret
	ownAccount
	ownAccountOtherSecret
	private
	shortLived
	reviewers
	built
	hooked
	everything
	misspelt
	noConfig
	flavours
)

func (f flavour) text() string {
	const backend = "services:\n  backend:\n    image: gcr.io/acme/app:${sha}\n"
	const hooks = "hooks:\n  setup: {command: [setup]}\n  migrate: {command: [migrate]}\n  teardown: {command: [teardown]}\n"
	const fromSource = "services:\n  backend:\n    build: {}\n"
	return [...]string{
		reviewers:             backend + "    access: reviewers\n",
		built:                 fromSource,
		hooked:                backend + hooks,
		everything:            fromSource + "    paths: [api/**]\n    secrets: {KEY: preview-a}\nidentity: per-preview\n" + hooks,
		plain:                 backend,
		twoServices:           backend + "  web:\n    image: gcr.io/acme/web:${sha}\n    env: {API: '${services.backend.url}'}\n",
		withSecret:            backend + "    secrets: {KEY: preview-a}\n",
		ownAccount:            backend + "    secrets: {KEY: preview-a}\nidentity: per-preview\n",
		ownAccountOtherSecret: backend + "    secrets: {KEY: preview-b}\nidentity: per-preview\n",
		private:               backend + "    access: private\nlogs: true\n",
		shortLived:            backend + "ttl: 12m\n",
		misspelt:              backend + "    memroy: 1Gi\n",
	}[f]
}

func (f flavour) builds() bool { return f == built || f == everything }

func (f flavour) hasHooks() bool { return f == hooked || f == everything }

// flaw is where a commit's code breaks.
type flaw int

const (
	nowhere flaw = iota
	atStart
	inBuild
	inMigrate
	inTeardown
)

type commit struct {
	config flavour
	breaks flaw
	// source is the commit whose image it has: itself, unless it is built from
	// unchanged inputs.
	source string
	// imageAfter is how long CI takes, so that the image exists from imageAt.
	imageAfter, made, imageAt time.Duration

	approved, seenServing, migrated bool
}

func (g *github) commit(c commit) string {
	sha := fmt.Sprintf("%07x%033x", g.id(), 0)
	c.made, c.imageAt = g.elapsed, g.elapsed+c.imageAfter
	c.source = cmp.Or(c.source, sha)
	g.commits[sha] = &c
	g.note("commit %.7s: %+v", sha, c)
	return sha
}

func (g *github) open(repo int64, number int, c commit, fork bool) *pull {
	p := &pull{key: ledger.Key{Repo: repo, Number: number}, repo: g.repositories[repo-1]}
	g.pulls = append(g.pulls, p)
	g.act(p, "opened", func() {
		p.Pull = ledger.Pull{Facts: ledger.Facts{Head: g.commit(c), Open: true, Base: "main"}, Number: number, Repository: p.repo.Name, Private: p.repo.Private, Fork: fork, Branch: "topic"}
	})
	p.before = nil
	return p
}

func (g *github) push(p *pull, c commit) {
	p.mayRemove = p.mayRemove || g.commits[p.Head].config == twoServices || g.commits[p.Head].config == reviewers
	if last := g.commits[p.Head]; c.config.builds() && last.config.builds() && g.random.IntN(3) == 0 {
		c.source, c.breaks = last.source, last.breaks
	}
	p.changedSource = true
	g.act(p, "synchronize", func() { p.Head = g.commit(c) })
}

func (g *github) close(p *pull) { g.act(p, "closed", func() { p.Open = false }) }

func (g *github) reopen(p *pull) { g.act(p, "reopened", func() { p.Open = true }) }

func (g *github) toggleDraft(p *pull) { g.act(p, "draft", func() { p.Draft = !p.Draft }) }

// act changes a pull request and sends the webhook.
func (g *github) act(p *pull, action string, change func()) {
	before := p.Pull
	change()
	p.before, p.changed, p.UpdatedAt = &before, g.elapsed, g.now().Truncate(time.Second)
	config := g.commits[p.Head].config
	p.mayRemove = p.mayRemove || !p.Open || p.Draft || config == noConfig || config == shortLived
	p.wasClosed = p.wasClosed || !p.Open
	p.hadHooks = p.hadHooks || config.hasHooks() && !p.Fork
	p.changedSource = p.changedSource || p.mayRemove
	p.mayExpire = p.mayExpire || config == shortLived
	g.note("%v %s at %.7s", p.key, action, p.Head)
	event := &ledger.Announcement{Facts: p.Facts, UpdatedAt: p.UpdatedAt, Opened: action == "opened", Reopened: action == "reopened"}
	if action == "synchronize" {
		event.Before = before.Head
	}
	g.notify(p, ledger.Note{Announced: event}, func() {})
}

func (g *github) notify(p *pull, note ledger.Note, acknowledged func()) {
	note.Installation = installation
	g.deliver(func(l *life) {
		l.wake(p.key, note, func() {
			g.checkDurable(p.key)
			acknowledged()
		})
	})
}

// deliver sends a webhook to one of the replicas. One that is down loses it.
func (w *world) deliver(receive func(*life)) {
	send := func(wait time.Duration) {
		w.inFlight(wait, func() { receive(w.replicas[w.random.IntN(len(w.replicas))]) })
	}
	if w.deaf {
		return
	}
	switch m := w.strike(atWebhook); m {
	case dropWebhook:
		w.note("the webhook is lost")
	case delayWebhook:
		send(w.between(0, latest))
	case repeatWebhook:
		send(w.between(0, latest))
		fallthrough
	default:
		send(w.between(0, 300*time.Millisecond))
	}
}

func (g *github) uninstall(repo *repository) {
	g.note("the App is removed from %s", repo.Name)
	repo.removed = true
	g.deliver(func(l *life) {
		l.spawn(l, "request sweep", func(ctx context.Context) {
			if l.manager.Ledger.RequestSweep(ctx) == nil {
				l.sweep(sweepInterval)
			}
		})
	})
}

// squat makes someone else's service under a name that is free.
func (c *cloud) squat(name string) {
	s := c.service(name)
	if s.live == nil {
		c.note("someone else makes %s", s.name)
		c.set(s, &spec.Live{Wanted: spec.Wanted{Ref: spec.Ref{Project: project, Region: region, Name: s.name}}, UID: c.id(), Etag: c.id(), Generation: 1, Rollout: spec.Serving})
	}
}

// loseLedger empties the ledger, as a new disk or collection would, between one
// run of the replicas and the next.
func (w *world) loseLedger() {
	if w.tasks+w.pending > 0 {
		return
	}
	w.note("the ledger is lost")
	for _, l := range w.replicas {
		w.crash(l)
	}
	w.ledgerLost = true
	for _, p := range w.github.pulls {
		p.changedSource, p.traceless = true, p.traceless || len(p.comments) == 0
	}
	w.storage.documents = nil
}

const maintainer, stranger = "maintainer", "stranger"

// say comments a command. An approval is of the head as it is now.
func (g *github) say(p *pull, author string, verb ledger.Verb) {
	id := g.id()
	command := &ledger.Command{ID: fmt.Sprint("comment-", id), Verb: verb, Comment: id, Author: author}
	g.note("%s says %s on %v", author, verb, p.key)
	if verb == ledger.VerbApprove {
		command.Argument = p.Head
		g.commits[p.Head].approved = g.commits[p.Head].approved || author == maintainer
	}
	if author == maintainer {
		p.mayRemove = p.mayRemove || verb == ledger.VerbStop
		p.changedSource = true
		p.mayBeStopped = p.mayBeStopped || verb == ledger.VerbStop
		p.mayBeRequested = p.mayBeRequested || verb == ledger.VerbDeploy || verb == ledger.VerbRedeploy
	}
	g.notify(p, ledger.Note{Command: command}, func() { p.acknowledged = append(p.acknowledged, *command) })
}
