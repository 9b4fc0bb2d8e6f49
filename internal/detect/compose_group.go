package detect

import (
	"maps"
	"slices"
)

// group decides which services share an instance. A web service runs behind the proxy that calls it, or
// behind its caller if it publishes no port. Every other web service is a service of its own.
func (r *composeReader) group() {
	r.dropReplicas()
	for _, u := range r.withRole(roleWeb) {
		for _, caller := range r.withRole(roleWeb) {
			port := u.portFrom(caller)
			if port != 0 && caller != u && (u.out.Port == 0 || len(u.Ports) == 0 || u.supports(caller)) {
				u.out.Port = port
			}
		}
	}
	r.dropBlockedProxies()
	webs := r.withRole(roleWeb)
	for _, u := range webs {
		u.front = u
	}
	for _, u := range webs {
		for _, caller := range webs {
			if u.front == u && caller.front != u && r.isBehind(u, caller) && !r.sharesPort(u, caller.front) {
				r.move(u, caller.front)
			}
		}
	}
	hasPort := slices.ContainsFunc(webs, func(u *composeUnit) bool { return u.out.Port != 0 || len(u.Ports) > 0 })
	for _, u := range r.fronts() {
		isAlone := !slices.ContainsFunc(webs, func(other *composeUnit) bool { return other != u && other.front == u })
		if hasPort && isAlone && u.out.Port == 0 && len(u.Ports) == 0 {
			u.role = roleWorker
		} else if u.out.Port == 0 {
			r.note(Needed, "%s names no port. It must listen on $PORT, or the config needs `port`.", u.Name)
		}
	}
	for _, u := range r.withRole(roleWorker, roleTask) {
		if owner := r.ownerOf(u); owner != nil {
			u.front = owner.front
		} else {
			u.front = r.nearestFront(u)
		}
	}
}

// nearestFront returns the service for a worker that has an image of its own: one that shares a store
// with the worker if there is one, or else the first.
func (r *composeReader) nearestFront(u *composeUnit) *composeUnit {
	for _, store := range r.withRole(roleStore) {
		for _, web := range r.withRole(roleWeb) {
			if r.uses(u, store) && r.uses(web, store) {
				return web.front
			}
		}
	}
	if fronts := r.fronts(); len(fronts) > 0 {
		return fronts[0]
	}
	return nil
}

func (r *composeReader) isBehind(u, caller *composeUnit) bool {
	if caller.isProxy() && len(u.Ports) > 0 {
		// A built proxy may be a front end's file server, which depends on an API and does not call it.
		return r.calls(caller, u)
	}
	return (len(u.Ports) == 0 || u.supports(caller)) && r.uses(caller, u)
}

// supports reports whether u is a ready-made image beside an application that is built from source.
func (u *composeUnit) supports(caller *composeUnit) bool {
	return u.out.Build == nil && !u.isProxy() && caller.out.Build != nil
}

// move puts u, and what runs behind u, in the instance of front.
func (r *composeReader) move(u, front *composeUnit) {
	for _, other := range r.units {
		if other.front == u {
			other.front = front
		}
	}
}

func (r *composeReader) sharesPort(u, front *composeUnit) bool {
	return u.out.Port != 0 && slices.ContainsFunc(r.withRole(roleWeb), func(other *composeUnit) bool {
		return other.front == front && other.out.Port == u.out.Port
	})
}

// dropReplicas leaves out a service that only repeats another.
func (r *composeReader) dropReplicas() {
	webs := r.withRole(roleWeb)
	for i, u := range webs {
		for _, first := range webs[:i] {
			same := first.sameImage(u) && first.baked == u.baked && maps.Equal(first.variables, u.variables)
			if same && first.role == roleWeb && u.role == roleWeb {
				r.leaveOut(u, "it is a copy of "+first.Name)
			}
		}
	}
}

// dropBlockedProxies leaves out a proxy that cannot start beside what it calls.
func (r *composeReader) dropBlockedProxies() {
	for _, proxy := range r.withRole(roleWeb) {
		if !proxy.isProxy() || len(r.withRole(roleWeb)) == 1 {
			continue
		}
		ports, reason := map[int]bool{proxy.out.Port: true}, ""
		for _, u := range r.units {
			switch {
			case !r.calls(proxy, u) || u.role == roleStore:
			case u.role == roleLeftOut:
				reason = "it passes requests to " + u.Name + ", which is left out"
			case u.out.Port != 0 && ports[u.out.Port]:
				reason = "the containers of an instance share their ports, and the port of " + u.Name + " is taken"
			default:
				ports[u.out.Port] = true
			}
		}
		// A proxy that is built from a project, such as a front end's file server, is part of the application.
		isProject := proxy.image != nil && r.repo.first(proxy.Build.Context, "package.json") != ""
		if reason != "" && isProject {
			r.note(Needed, "%s may not start: %s.", proxy.Name, reason)
		} else if reason != "" {
			r.leaveOut(proxy, reason)
		}
	}
}

// fronts returns the units that become services. The first is the likeliest to be the one that people open.
func (r *composeReader) fronts() []*composeUnit {
	fronts := slices.DeleteFunc(r.withRole(roleWeb), func(u *composeUnit) bool { return u.front != u })
	score := func(u *composeUnit) (score int) {
		if u.isProxy() || containsAny(wordsOf(u.Name), "frontend", "front", "web", "ui", "client", "www") {
			score += 2
		}
		if u.out.Build != nil {
			score++
		}
		return score
	}
	slices.SortStableFunc(fronts, func(a, b *composeUnit) int { return score(b) - score(a) })
	return fronts
}

// ownerOf returns the web service whose image a worker or a task runs, or nil. Of several, it returns the
// one that people open, because a worker shares only that service's sidecars, such as its job queue.
func (r *composeReader) ownerOf(u *composeUnit) *composeUnit {
	for _, web := range slices.Concat(r.fronts(), r.withRole(roleWeb)) {
		if web.sameImage(u) {
			return web
		}
	}
	return nil
}
