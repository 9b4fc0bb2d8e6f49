package engine

import (
	"context"
	"log/slog"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/service"
	"github.com/previewbot/previewbot/internal/spec"
)

// maxNames is how many services' names a record remembers.
const maxNames = 30

// claimNames settles the name of every service and account, because specs refer to
// them. If a name may have changed, it renders the goal again and returns the problems.
func (d *deployment) claimNames(ctx context.Context) (problems []string, _ error) {
	renamed := false
	for i := range d.rec.Services {
		s := &d.rec.Services[i]
		planned := s.Ref
		if err := d.claimService(ctx, i); err != nil {
			return nil, err
		}
		renamed = renamed || s.Ref != planned
	}
	roles := d.goal.AccountRoles(d.names)
	d.accountErrs = make(map[string]error, len(roles))
	for _, role := range roles {
		candidate := func(n int) ledger.Resource { return d.names.CandidateAccount(role, n) }
		read := func(r ledger.Resource) error { return d.accounts.Read(ctx, r) }
		_, d.accountErrs[role] = component.Claim("this preview's service account", d.names.Account(role), candidate, read)
	}
	if !renamed && len(roles) == 0 {
		return nil, nil
	}
	return d.goal.Rename(d.names), nil
}

// claimService reads the record's ith service, under the first name that is not
// someone else's.
func (d *deployment) claimService(ctx context.Context, i int) error {
	s, earlier := &d.rec.Services[i], d.rec.Services[:i]
	var live *spec.Live
	read := func(r ledger.Resource) (err error) {
		s.Ref = r.Ref
		if slices.ContainsFunc(earlier, func(other ledger.Service) bool { return other.Ref == r.Ref }) {
			return component.ErrForeign
		}
		if live, err = d.services.Read(ctx, r); err != nil {
			return err
		}
		if live != nil && live.Marks.Service != s.Name && d.rec.Service(live.Marks.Service) != nil {
			// Two of our own services came to one name. The other service keeps it.
			d.tracker.Track(r).Role = live.Marks.Service
			return component.ErrForeign
		}
		return d.reserveName(ctx, r, live != nil)
	}
	candidate := func(n int) ledger.Resource { return service.Resource(d.names.Candidate(s.Name, n), s.Name) }
	if _, err := component.Claim(s.Name, service.Resource(s.Ref, s.Name), candidate, read); err != nil {
		return err
	}
	d.outcome(s.Name).live = live
	s.URL = d.names.Link(s.Name, s.Ref.Name)
	s.Renamed = live != nil && d.names.IsFallback(s.Name, s.Ref.Name)
	return d.services.NoteServing(ctx, &s.Rollout, live)
}

// reserveName keeps a service's name for this pull request, also while there is no
// service. It returns ErrForeign if another pull request has reserved the name,
// unless our service exists under that name all the same.
func (e *Engine) reserveName(ctx context.Context, r ledger.Resource, exists bool) error {
	name := ledger.ServiceName{Role: r.Role, Ref: r.Ref}
	if slices.Contains(e.rec.Names, name) {
		return nil
	}
	reserved, err := e.Ledger.ReserveName(ctx, r.Ref, e.rec.Key, exists)
	if err != nil {
		return err
	}
	if !reserved {
		e.tracker.drop(r)
		return component.ErrForeign
	}
	others := slices.DeleteFunc(slices.Clone(e.rec.Names), func(n ledger.ServiceName) bool { return n.Role == r.Role })
	e.rec.Names = append(others[max(0, len(others)+1-maxNames):], name)
	return nil
}

// reserveBeforeRemoval reserves the name of a service that no deploy has reserved, as
// in a record of format 1. A failure is only logged, so that no teardown waits for it.
func (e *Engine) reserveBeforeRemoval(ctx context.Context, r ledger.Resource) {
	if slices.ContainsFunc(e.rec.Names, func(n ledger.ServiceName) bool { return n.Role == r.Role }) {
		return
	}
	if err := e.reserveName(ctx, r, true); err != nil {
		e.Log.LogAttrs(ctx, slog.LevelWarn, "could not reserve a name", slog.Any("error", err))
	}
}

// renewReservation reserves a service's name again before the service goes, in case the reservation
// was damaged while the service held the name. A failure is only logged.
func (e *Engine) renewReservation(ctx context.Context, r ledger.Resource) {
	if !slices.Contains(e.rec.Names, ledger.ServiceName{Role: r.Role, Ref: r.Ref}) {
		return
	}
	if _, err := e.Ledger.ReserveName(ctx, r.Ref, e.rec.Key, false); err != nil {
		e.Log.LogAttrs(ctx, slog.LevelWarn, "could not reserve a name", slog.Any("error", err))
	}
}
