package sim

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// A service is deleted only for a reason that is current. A pass cannot know more
// than GitHub told it, so "current" means since the moment that its read shows.
// A pass whose read failed works from the record, and so from an earlier read.

// roles are the services that a preview can have.
func roles() [3]string { return [...]string{"backend", "web", spec.GatewayRole} }

// unwanted reports whether there is a reason now to delete a pull request's service.
func (w *world) unwanted(p *pull, role string, r rules) bool {
	config := w.github.commits[p.Head].config
	switch {
	case !p.Open, p.Draft, p.repo.removed, !r.allows(p.repo), config == noConfig, p.stopStands:
		return true
	case w.ledgerLost && p.hadReason:
		// Without a record, "removed" at the head is taken for a stop.
		return true
	case config == shortLived:
		return true
	case config.invalid(r):
		// The last valid config's ttl stays in force.
		return p.mayExpire
	case role == spec.GatewayRole:
		return !config.hasGateway(r, p.repo)
	default:
		return role == "web" && config != twoServices
	}
}

// noteReasons is called before each change that can end a reason.
func (w *world) noteReasons() {
	recent := w.recentRules()
	for _, p := range w.github.pulls {
		for i, role := range roles() {
			if p.Head != "" && slices.ContainsFunc(recent, func(r rules) bool { return w.unwanted(p, role, r) }) {
				p.unwantedAt[i] = w.elapsed
			}
		}
	}
}

// noteRead records that the current pass read a pull request as it was at a time.
func (w *world) noteRead(p *pull, asOf time.Duration) {
	w.current.readAsOf, p.knownAsOf = asOf, min(p.knownAsOf, asOf)
}

// notePassEnded records what the record knows, once a pass has stored its verdict.
func (w *world) notePassEnded(key ledger.Key) {
	if t := w.current; t.readAsOf > 0 && !t.troubled {
		w.github.pull(key).knownAsOf = t.readAsOf
	}
}

// checkMayRemove looks at a delete as it is sent. That a late delete does not
// remove a reopened preview for good is checked once the world has settled.
func (w *world) checkMayRemove(read *spec.Live) {
	p, t := w.github.pull(keyOf(read.Marks)), w.current
	since := t.readAsOf
	if since == 0 || t.troubled {
		since = min(p.knownAsOf, t.began)
	}
	w.noteReasons()
	all := roles()
	unwantedAt := p.unwantedAt[slices.Index(all[:], read.Marks.Service)]
	switch {
	case t.life.dead, unwantedAt > 0 && unwantedAt >= since:
	case w.mayBeExposed(p, read), w.cloud.hasTwin(read):
	case unwantedAt == 0:
		w.violate(4, "%s is deleted for no reason", read.Name)
	default:
		w.violate(4, "%s is deleted for a reason that ended at %.3f", read.Name, unwantedAt.Seconds())
	}
}

// mayBeExposed reports whether a public service may be taken for one that must not
// be. A repository counts as private until a sweep has listed it as public.
func (w *world) mayBeExposed(p *pull, read *spec.Live) bool {
	if read.Spec.Access != spec.AccessPublic || read.Marks.Service == spec.GatewayRole {
		return false
	}
	private := p.repo.Private || p.repo.changed > 0 && w.elapsed < p.repo.changed+rulesLinger
	return private || slices.ContainsFunc(w.recentRules(), func(r rules) bool { return r.noPublic })
}

// hasTwin allows for a late create or a lost ledger, after which one service can
// have two names.
func (c *cloud) hasTwin(read *spec.Live) bool {
	return slices.ContainsFunc(c.services, func(s *service) bool {
		same := s.live != nil && s.live.Marks == read.Marks || s.before != nil && s.before.Marks == read.Marks
		return same && s.name != read.Name
	})
}

// endStop is called before a push, which ends a stop that was carried out. A stop
// that is still on its way applies to whichever head it finds.
func (w *world) endStop(p *pull) {
	record := w.storage.record(p.key)
	p.stops = slices.DeleteFunc(p.stops, func(id string) bool {
		return record != nil && slices.Contains(record.Controls.Done, id)
	})
	p.stopStands = len(p.stops) > 0
}
