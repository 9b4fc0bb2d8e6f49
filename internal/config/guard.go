package config

import (
	"slices"

	"github.com/previewbot/previewbot/internal/spec"
)

// GatewayTarget says what a preview can have for sign-in and routes. It is zero if the operator has
// not set sign-in up.
type GatewayTarget struct {
	Enabled bool
	// Origin is the link that a separate gateway has or would have.
	Origin string
	// HasSeparate means that the preview already has a separate gateway. It keeps that gateway, and so its link.
	HasSeparate bool
	// AllowSeparate means that the preview may get a separate gateway if a service has no room for the guard.
	AllowSeparate bool
	// Entry is the service whose address is the preview's link so far, if any.
	Entry string
	// KeepPrivate names the services that were deployed at this commit before sign-in was set up. Their
	// default access stays private, so that an upgrade redeploys nothing.
	KeepPrivate []string
}

// hasRoomForGuard reports whether the guard fits within Cloud Run's limits on one instance.
func (s *serviceSettings) hasRoomForGuard() bool {
	milliCPU, memory := s.size()
	fits := milliCPU+spec.GuardMilliCPU <= maxMilliCPU && memory+spec.GuardMemoryBytes <= maxMemory
	return fits && s.containers() <= maxSidecars && find(s.sidecars.value, spec.GuardContainer) == nil
}

// placeGuards decides which services get a guard and which of them is the entry, or else that the
// preview has a separate gateway.
func (r *renderer) placeGuards(f *File, plan *Plan) {
	settingsOf := func(s *Planned) *serviceSettings { return &serviceNamed(f.Services, s.Name).settings }
	crowded := false
	for i := range plan.Services {
		s := &plan.Services[i]
		s.OpenPaths = r.openPaths(settingsOf(s), s.Spec.Access)
		// Only a service that is reached from outside needs a guard. Cloud Run's own check protects the others.
		s.Guarded = s.Spec.Access == spec.AccessReviewers && (plan.leadsTo(s.Name) || len(s.OpenPaths) > 0)
		if s.Guarded && !settingsOf(s).hasRoomForGuard() {
			s.Guarded, s.NoRoom, crowded = false, true, true
		}
	}
	entry := r.chooseEntry(plan, func(s *Planned) bool { return settingsOf(s).hasRoomForGuard() })
	gateway := &r.target.Gateway
	switch {
	case len(plan.Routes) == 0:
	case gateway.HasSeparate, gateway.AllowSeparate && (crowded || entry == nil):
		r.useSeparateGateway(f, plan)
	case entry != nil:
		entry.Guarded, plan.Entry = true, entry.Name
		plan.SignIn = entry.Spec.Access == spec.AccessReviewers
		plan.Routes = slices.DeleteFunc(plan.Routes, func(route Route) bool {
			return route.Service != "" && plan.Service(route.Service).NoRoom
		})
	default:
		for i := range plan.Services {
			s := &plan.Services[i]
			s.NoRoom = s.NoRoom || plan.leadsTo(s.Name) && !settingsOf(s).hasRoomForGuard()
		}
		plan.Routes, plan.SignIn = nil, false
	}
}

// chooseEntry returns the service whose guard serves the routes, or nil if no service can.
func (r *renderer) chooseEntry(plan *Plan, hasRoom func(*Planned) bool) *Planned {
	var candidates []*Planned
	for _, route := range slices.Backward(plan.Routes) { // The shortest prefix comes first.
		if s := plan.Service(route.Service); s != nil {
			candidates = append(candidates, s)
		}
	}
	// Visitors sign in at the entry, so a public service cannot be the entry to one for reviewers.
	signsIn := slices.ContainsFunc(candidates, func(s *Planned) bool { return s.Guarded })
	// The current entry stays if it can, so that the link stays. Behind sign-in, it needs no route of its own.
	if current := plan.Service(r.target.Gateway.Entry); current != nil && hasRoom(current) {
		if signsIn && current.Spec.Access == spec.AccessReviewers {
			return current
		}
		if slices.Contains(candidates, current) {
			candidates = slices.Insert(candidates, 0, current)
		}
	}
	if len(candidates) == 0 && len(plan.Routes) > 0 {
		// Every route leads to a fallback_url. Any public service can hold the guard.
		for i := range plan.Services {
			candidates = append(candidates, &plan.Services[i])
		}
	}
	for _, s := range candidates {
		if s.Guarded || !signsIn && s.Spec.Access == spec.AccessPublic && hasRoom(s) {
			return s
		}
	}
	return nil
}

func (r *renderer) useSeparateGateway(f *File, plan *Plan) {
	plan.Entry = spec.GatewayRole
	for i := range plan.Services {
		s := &plan.Services[i]
		s.Guarded, s.NoRoom = false, false
		if len(s.OpenPaths) == 0 {
			continue
		}
		advice := "leave room for the guard in every service, or remove open_paths"
		if r.target.Gateway.HasSeparate {
			advice = "comment /preview stop and then /preview deploy, which gives the preview a new link"
		}
		r.add(serviceNamed(f.Services, s.Name).settings.openPaths.at,
			"open_paths does not work behind this preview's separate gateway; %s", advice)
	}
}

// origin returns the address of a plan's routes.
func (t *Target) origin(plan *Plan) string {
	if plan.Entry == spec.GatewayRole {
		return t.Gateway.Origin
	}
	return t.URLs[plan.Entry]
}
