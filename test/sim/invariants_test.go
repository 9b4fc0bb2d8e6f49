package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// The invariants. Numbers 7 to 9 and 11 hold once the world has settled, and the
// others after every step.
//
//  1. When a create is sent, the ledger names the resource, and it carries our marks.
//  2. Nothing that is not ours changes.
//  3. A replica that lost its lease cannot write the record.
//  4. A service is deleted only for a reason that is current. See removal_test.go.
//  5. "Ready at X" is published only after X was seen serving. A fork's commit is
//     built or run only once approved, and only as the forks' accounts.
//  6. A webhook that was acknowledged has left durable state.
//  7. Each open pull request serves its head or says why not, in one comment.
//     Its check and deployment agree, and its commands were acknowledged. Each
//     closed one owns nothing.
//  8. Further passes write nothing.
//  9. All hold with every webhook lost, and beside a pull request that fails for
//     ever.
//  10. A crash or a lost reply starts no build or hook twice, hooks never overlap,
//     and a commit is deployed only after its migration.
//  11. A preview is open to no more people than the policy and the repository's
//     visibility allow, even if its reads, config, image or update fail for ever.
//     See access_test.go, which also has the next two.
//  12. Nothing is deployed or granted but under the server's settings, and within
//     what those allow.
//  13. A link that was given out neither changes nor passes to another repository,
//     unless the ledger was lost or a stranger took the name.

// expectation is what the checks remember of a pull request's past.
type expectation struct {
	// unwantedAt is when there last was a reason to delete each role's service.
	unwantedAt [3]time.Duration
	// knownAsOf is the earliest moment that the record's verdict can be about.
	knownAsOf time.Duration
	// stops holds the ids of the stops that are not known to have been carried out.
	stops      []string
	stopStands bool
	// destroyedAt is the head at which the operator's destroy was stored, until
	// the pull request changes.
	destroyedAt string
	// lastShare is the newest comment in which a maintainer turned sharing on.
	lastShare int64
	// links holds, by role, the services whose links were given out.
	links map[string]*service
	// hadReason means that there was at some time a reason to remove the preview.
	hadReason            bool
	mayExpire            bool
	readStale, wasClosed bool
	// traceless means that the ledger was lost while we had no comment on it.
	traceless bool
	// Whether a command took effect can depend on how it raced with a push.
	mayBeStopped, mayBeDestroyed, mayBeRequested bool
	// changedSource means that a second build of one input may be rightly wanted.
	changedSource         bool
	gatewayWorked         bool
	hadHooks, hasDatabase bool
	hooksRunning          int
	acknowledged          []ledger.Command
}

func keyOf(marks spec.Marks) ledger.Key { return ledger.Key{Repo: marks.Repo, Number: marks.Number} }

func (w *world) checkIntent(marks spec.Marks, r ledger.Resource) {
	if w.current.life.dead {
		return
	}
	if record := w.storage.record(keyOf(marks)); marks.App != app || record == nil || record.Resource(r) == nil {
		w.violate(1, "%s is created, and the ledger does not name it under %+v", r.Name, marks)
	}
}

// checkCacheIntent allows for a cache that the repository's record has been told
// of, and has yet to take from its inbox.
func (w *world) checkCacheIntent(repo int64, ref spec.Ref) {
	cache := ledger.Resource{Kind: ledger.KindImage, Ref: ref}
	record := w.storage.record(ledger.Key{Repo: repo})
	named := record != nil && (record.Resource(cache) != nil || slices.ContainsFunc(record.Inbox.Found, cache.Same))
	if !named && !w.current.life.dead && !w.ledgerLost {
		w.violate(1, "the cache %s is written, and the ledger does not name it", ref.Name)
	}
}

func (w *world) checkOurs(name string, has, writer spec.Marks) {
	if has != writer || has.App != app {
		w.violate(2, "%s, which has the marks %+v, is changed by %+v", name, has, writer)
	}
}

func (w *world) checkRecordWrite(writer string, before, after *ledger.Record) {
	extended := before != nil && !after.Lease.Until.Equal(before.Lease.Until)
	switch {
	case before == nil:
	case after.Lease.Epoch < before.Lease.Epoch:
		w.violate(3, "%v is written at epoch %d after epoch %d", after.Key, after.Lease.Epoch, before.Lease.Epoch)
	case after.Lease.Epoch == before.Lease.Epoch && extended && writer != before.Lease.Holder:
		w.violate(3, "%s writes %v under the lease of %q", writer, after.Key, before.Lease.Holder)
	case after.Inbox.Wakes < before.Inbox.Wakes:
		w.violate(6, "a write to %v undoes a wake", after.Key)
	}
	if w.bug == dropsIntent && after.Lease.Holder != "" {
		after.Resources = nil
	}
	if w.bug == dropsWakes && before != nil {
		after.Inbox = before.Inbox
	}
}

func (w *world) checkMayBuild(request spec.BuildRequest) {
	p := w.github.pull(keyOf(request.Marks))
	w.checkWriter(p, "a build")
	if !p.Fork {
		return
	}
	unapproved := slices.ContainsFunc(w.cloud.stored, func(s stored) bool {
		return s.Ref == request.Source && !w.github.commits[s.content].approved
	})
	if unapproved || request.Account != forkBuildAccount || request.SharedCache != "" {
		w.violate(5, "fork %v builds unapproved, or with more than the forks' account: %+v", p.key, request)
	}
}

func (w *world) checkMayRun(want spec.Wanted) {
	if want.Marks.Service == spec.GatewayRole {
		return
	}
	if commit := w.github.commits[want.Stamp.Commit]; commit.config.hasHooks() && !commit.migrated && !w.github.pull(keyOf(want.Marks)).Fork {
		w.violate(10, "%.7s is deployed before its migration succeeded", want.Stamp.Commit)
	}
	secret := slices.ContainsFunc(want.Spec.Env, func(v spec.EnvVar) bool { return v.Secret != "" })
	if p := w.github.pull(keyOf(want.Marks)); p.Fork && (!w.github.commits[digestCommit(want.Spec.Image)].approved || secret || want.Spec.Account != forkAccount) {
		w.violate(5, "fork %v runs unapproved, or with more than the fork account: %+v", p.key, want.Spec)
	}
}

// checkComment returns the comment's marker.
func (w *world) checkComment(p *pull, body string) string {
	w.noteLinks(p, body)
	marker, _, _ := strings.Cut(body, "\n")
	if sha, ready := strings.CutPrefix(marker, "<!-- previewbot state=ready sha="); ready && !w.seenServing(sha[:40]) {
		w.violate(5, "%.7s is called ready before it was seen serving", sha)
	} else if ready && !p.Fork && w.github.commits[sha[:40]].config == reviewers && !p.gatewayWorked {
		w.violate(5, "%.7s is called ready before its gateway's grant worked", sha)
	}
	return marker
}

func (w *world) seenServing(sha string) bool {
	commit := w.github.commits[sha]
	return commit.seenServing || w.github.commits[commit.source].seenServing
}

func (w *world) checkDurable(key ledger.Key) {
	if record := w.storage.record(key); record == nil || !record.Woken() {
		w.violate(6, "a webhook for %v was acknowledged, and the record is not due", key)
	}
}

// holdings is what a pull request has in the cloud.
type holdings struct {
	services []*service
	accounts []*account
	secrets  []string
	// others are its job, images and sources.
	others []string
}

func (w *world) holdingsOf(p *pull) (h holdings) {
	for _, s := range w.cloud.services {
		if s.live != nil && keyOf(s.live.Marks) == p.key {
			h.services = append(h.services, s)
		}
	}
	for _, a := range w.cloud.accounts {
		if keyOf(a.Marks) == p.key {
			h.accounts = append(h.accounts, a)
		}
	}
	for _, b := range w.cloud.bindings {
		if b.kind == ledger.KindSecretReaders && b.member == "serviceAccount:"+place().AccountEmail(spec.Owner{App: app, Repo: p.key.Repo, Number: p.key.Number}, 0) {
			h.secrets = append(h.secrets, b.on)
		}
	}
	for _, s := range w.cloud.stored {
		if s.key() == p.key {
			h.others = append(h.others, string(s.kind))
		}
	}
	for _, j := range w.cloud.jobs {
		if j.live != nil && keyOf(j.live.Marks) == p.key {
			h.others = append(h.others, "job")
		}
	}
	return h
}

func (h holdings) empty() bool {
	return len(h.services)+len(h.accounts)+len(h.secrets)+len(h.others) == 0
}

// allowedStates returns what an open pull request's comment may say in the end.
func (w *world) allowedStates(p *pull) []ledger.State {
	head := w.github.commits[p.Head]
	config := head.config
	var states []ledger.State
	// Without a record, "removed" at the head is taken for a stop.
	if p.mayBeStopped || w.ledgerLost && (p.wasClosed || len(w.formerRules) > 0) {
		states = append(states, ledger.Removed)
	}
	if p.mayBeDestroyed {
		// One that is destroyed before its first pass is owed no comment.
		states = append(states, "")
	}
	if p.Draft && config != misspelt {
		states = append(states, ledger.Skipped)
	}
	if p.Fork && !w.surelyApproved(p) {
		states = append(states, ledger.Waiting)
	}
	if p.updatesRefused || p.revisionsFail {
		states = append(states, ledger.Failed)
	}
	switch {
	case config == noConfig:
		return []ledger.State{"", ledger.Removed}
	case config.invalid(w.rules):
		states = append(states, ledger.Failed)
	case p.Draft && !p.mayBeRequested, p.Fork && !head.approved:
	case config == shortLived:
		states = append(states, ledger.Removed)
	case head.breaks == atStart, head.breaks == inBuild && config.builds(), head.breaks == inMigrate && config.hasHooks(),
		head.imageAfter > settleWithin && !config.builds():
		states = append(states, ledger.Failed, ledger.Queued)
	default:
		states = append(states, ledger.Ready, ledger.Queued)
	}
	if config == shortLived || config.invalid(w.rules) && p.mayExpire {
		// With its webhooks lost, it can be past its ttl when it is first seen.
		states = append(states, "", ledger.Removed)
	}
	return states
}

// surelyApproved reports whether an approval of the head must have taken effect.
func (w *world) surelyApproved(p *pull) bool {
	return !w.ledgerLost && !p.readStale && !p.wasClosed && !p.mayBeStopped && slices.ContainsFunc(p.acknowledged, func(c ledger.Command) bool {
		return c.Argument == p.Head && c.Author == maintainer
	})
}

func (w *world) checkSettled() {
	for _, s := range w.cloud.stored {
		if key := s.key(); key.Number == 0 && w.github.repositories[key.Repo-1].removed {
			w.violate(7, "the cache %s outlives its repository", s.Name)
		}
	}
	for _, p := range w.github.pulls {
		held := w.holdingsOf(p)
		w.checkAccess(p, held.services)
		if p.destroyedAt != "" && !p.mayBeRequested && !p.Fork && !w.ledgerLost && len(held.services) > 0 {
			w.violate(7, "%v was destroyed and still has %+v", p.key, held)
		}
		if p.cursed {
			continue
		}
		state, sha := p.says()
		over := p.repo.removed || !w.rules.allows(p.repo)
		// A lost ledger forgets a pull request that owns nothing and is owed nothing.
		forgotten := w.ledgerLost && held.empty() && !w.storage.engaged(p.key)
		record := w.storage.record(p.key)
		switch {
		case slices.Contains(held.others, string(ledger.KindSource)):
			w.violate(7, "%v's source outlives its build", p.key)
		case p.hasDatabase && !slices.Contains(held.others, "job") && (record == nil || record.Hooks.Left == nil) && !w.ledgerLost:
			w.violate(7, "%v's database is left, and its record does not say so", p.key)
		case (!p.Open || over) && !held.empty():
			w.violate(7, "%v is over and still has %+v", p.key, held)
		case over:
		case forgotten && (!p.Open || slices.Contains(w.allowedStates(p), "") || state == ledger.Removed && sha == p.Head):
		case len(p.comments) > 1:
			w.violate(7, "%v has %d comments", p.key, len(p.comments))
		case !p.Open:
			if state != "" && state != ledger.Removed {
				w.violate(7, "%v is closed and says %s", p.key, state)
			}
			w.checkSignals(p, ledger.Removed)
		case !slices.Contains(w.allowedStates(p), state) || state != "" && sha != p.Head:
			w.violate(7, "%v at %.7s says %q at %.7s, and not one of %q", p.key, p.Head, state, sha, w.allowedStates(p))
		default:
			w.checkTruthful(p, state, held)
			w.checkSignals(p, state)
		}
	}
}

func (s *storage) engaged(key ledger.Key) bool {
	record := s.record(key)
	return record != nil && record.HasReported
}

// checkTruthful holds the cloud against what the comment says.
func (w *world) checkTruthful(p *pull, state ledger.State, held holdings) {
	switch state {
	case ledger.Failed, ledger.Waiting:
	case ledger.Ready:
		w.checkServing(p, held)
	default:
		if !held.empty() {
			w.violate(7, "%v says %q and has %+v", p.key, state, held)
		}
	}
	if record := w.storage.record(p.key); held.empty() && record != nil && record.Verdict.Reason == ledger.BadConfig && len(record.Resources) > 0 {
		w.violate(7, "%v has nothing, and holds on to %+v", p.key, record.Resources)
	}
	if state != ledger.Queued {
		return
	}
	ahead := 0
	for _, other := range w.github.pulls {
		record := w.storage.record(other.key)
		if other != p && other.key.Repo == p.key.Repo && record != nil && (other.cursed || !w.holdingsOf(other).empty() || record.State == ledger.Failed && record.Verdict.Reason == ledger.Deploy) {
			ahead++
		}
	}
	if ahead < maxPreviews {
		w.violate(7, "%v waits in line behind %d previews", p.key, ahead)
	}
}

func (w *world) checkServing(p *pull, held holdings) {
	services, secrets, wantImage := 1, []string(nil), w.github.commits[p.Head].source
	config := w.github.commits[p.Head].config
	switch config {
	case twoServices:
		services = 2
	case ownAccount, everything:
		secrets = []string{"preview-a"}
	case ownAccountOtherSecret:
		secrets = []string{"preview-b"}
	}
	link := func(s *service) string { return place().URL(s.name) }
	if i := slices.IndexFunc(held.services, func(s *service) bool { return s.live.Marks.Service == spec.GatewayRole }); config.hasGateway(w.rules, p.repo) {
		if i < 0 || held.services[i].serving == nil || !w.cloud.gatewayWorks(held.services[i]) {
			w.violate(7, "%v is ready, and has no gateway that works", p.key)
			return
		}
		gateway := held.services[i]
		if gateway.gateway.Public == config.asksToSignIn(w.rules, p.repo) {
			w.violate(11, "%v is ready, and its gateway has the wrong sign-in: %+v", p.key, gateway.gateway)
		}
		link = func(*service) string { return place().URL(gateway.name) }
		held.services = slices.Delete(held.services, i, i+1)
		held.accounts = slices.DeleteFunc(held.accounts, func(a *account) bool { return a.Email == gateway.serving.Spec.Account })
	}
	// A teardown that an earlier config recorded keeps its account and secret.
	exact := len(held.accounts) == len(secrets) && slices.Equal(held.secrets, secrets)
	if len(held.services) != services || !exact && (!p.hadHooks || config.hasHooks()) || config.hasHooks() && !p.hasDatabase {
		w.violate(7, "%v is ready with config %d and has %+v", p.key, config, held)
	}
	for _, s := range held.services {
		switch {
		case s.serving == nil || digestCommit(s.serving.Spec.Image) != wantImage || s.serving.Spec.MaxInstances != 2:
			w.violate(7, "%v is ready, and %s serves %+v", p.key, s.name, s.serving)
		case !strings.Contains(p.comments[0].Body, link(s)):
			w.violate(7, "%v's comment does not link to %s", p.key, s.name)
		case len(secrets) > 0 && !w.cloud.mayRead(s.serving.Spec.Account, secrets[0]):
			w.violate(7, "%s cannot read its secret", s.name)
		case (config == private || config == behindIAP) && !w.openToViewers(s):
			w.violate(7, "%s is not open to its viewers", s.name)
		}
	}
}

func (w *world) openToViewers(s *service) bool {
	return !slices.ContainsFunc(w.rules.viewers(), func(viewer string) bool {
		return !slices.ContainsFunc(w.cloud.bindings, func(b binding) bool { return b.on == s.name && b.member == viewer })
	})
}
