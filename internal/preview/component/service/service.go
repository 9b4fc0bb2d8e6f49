// Package service manages a preview's Cloud Run services.
package service

import (
	"context"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// API is Cloud Run's services.
type API interface {
	Get(ctx context.Context, ref spec.Ref) (*spec.Live, error)
	List(ctx context.Context, project, region string) ([]*spec.Live, error)
	// Create is a Conflict if the name is taken.
	Create(ctx context.Context, want spec.Wanted) (spec.Accepted, error)
	// Update and Delete are a Conflict if the service changed since live was read.
	Update(ctx context.Context, want spec.Wanted, live *spec.Live) (spec.Accepted, error)
	Delete(ctx context.Context, live *spec.Live) (spec.Accepted, error)
	// RevisionCommit returns the commit stamped on one of a service's revisions.
	RevisionCommit(ctx context.Context, ref spec.Ref, revision string) (string, error)
}

// Component manages one preview's services for the length of a pass.
type Component struct {
	component.Env
	api API
	// exposures holds what this pass knows each service to expose.
	exposures map[spec.Ref]spec.Exposure
}

// New returns the component for one pass.
func New(env component.Env, api API) Component {
	return Component{Env: env, api: api, exposures: map[spec.Ref]spec.Exposure{}}
}

// Resource returns the ledger's name for a service. The role is the service's name
// in preview.yaml.
func Resource(ref spec.Ref, role string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindService, Ref: ref, Role: role}
}

// Read reads a service and updates its entry in the ledger. It returns nil if there
// is no such service, and ErrForeign if the service lacks our marks.
func (c Component) Read(ctx context.Context, r ledger.Resource) (*spec.Live, error) {
	delete(c.exposures, r.Ref)
	live, err := c.api.Get(ctx, r.Ref)
	if fault.Is(err, fault.NotFound) {
		c.exposures[r.Ref] = spec.Exposure{}
		c.NoteAbsent(r)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	seen := component.Observation{
		Marks: live.Marks, UID: live.UID, Generation: live.Generation,
		Settled: live.Rollout == spec.Serving || live.Rollout == spec.Failed, Deleting: live.Rollout == spec.Deleting,
	}
	if err := c.NotePresent(ctx, r, seen); err != nil {
		return nil, err
	}
	if c.exposures[r.Ref] = live.Exposure(); seen.Deleting {
		c.exposures[r.Ref] = spec.Exposure{}
	}
	return live, nil
}

// Exposure returns what a service exposes, if this pass knows that. A service that is
// absent or is being deleted exposes nothing.
func (c Component) Exposure(ref spec.Ref) (_ spec.Exposure, known bool) {
	exposure, known := c.exposures[ref]
	return exposure, known
}

// NoteServing records which commit takes a service's traffic. live is nil if there
// is no service.
func (c Component) NoteServing(ctx context.Context, state *ledger.Rollout, live *spec.Live) error {
	state.GuardOpen = live != nil && live.Spec.Guard != nil &&
		(live.Spec.Access == spec.AccessPublic || live.Spec.Access == spec.AccessReviewers)
	switch {
	case live == nil || live.ReadyRevision == "" || live.Rollout == spec.Deleting:
		state.Serving, state.Revision = "", ""
	case live.ReadyRevision == state.Revision:
	case live.Rollout == spec.Serving:
		state.Serving, state.Revision = live.Stamp.Commit, live.ReadyRevision
	default:
		// A rollout finished unseen, and a later rollout has replaced its stamp.
		commit, err := c.api.RevisionCommit(ctx, live.Ref, live.ReadyRevision)
		if fault.Ignore(err, fault.NotFound, fault.Refused) != nil {
			return err
		}
		state.Serving, state.Revision = commit, live.ReadyRevision
	}
	return nil
}

// Watch is Observe that also returns what it read.
func (c Component) Watch(ctx context.Context, r ledger.Resource) (*spec.Live, component.Result) {
	live, err := c.Read(ctx, r)
	switch {
	case component.IgnoreForeign(err) != nil:
		return nil, component.Error(err)
	case live == nil:
		return nil, component.Result{Phase: component.Gone}
	case live.Rollout == spec.Rolling || live.Rollout == spec.Deleting:
		return live, component.Result{Due: c.Await(r, live.UpdatedAt)}
	default:
		return live, component.Result{}
	}
}

// Observe implements component.Component.
func (c Component) Observe(ctx context.Context, r ledger.Resource) component.Result {
	_, result := c.Watch(ctx, r)
	return result
}

// Remove implements component.Component.
func (c Component) Remove(ctx context.Context, r ledger.Resource) component.Result {
	live, result := c.Watch(ctx, r)
	if live == nil || live.Rollout == spec.Deleting {
		return result
	}
	return c.DeleteLive(ctx, r, live)
}

// DeleteLive starts to delete a service that was just read.
func (c Component) DeleteLive(ctx context.Context, r ledger.Resource, live *spec.Live) component.Result {
	result := c.Delete(ctx, r, func() (spec.Accepted, error) { return c.api.Delete(ctx, live) })
	if result.Err == nil {
		c.exposures[r.Ref] = spec.Exposure{}
	}
	return result
}

// Listing finds the services of a place.
func Listing(api API, place spec.Place) component.Listing {
	list := func(ctx context.Context) (found []component.Marked, _ error) {
		lives, err := api.List(ctx, place.Project, place.Region)
		for _, live := range lives {
			r := Resource(live.Ref, live.Marks.Service)
			r.UID, r.Generation = live.UID, live.Generation
			found = append(found, component.Marked{Resource: r, Marks: live.Marks})
		}
		return found, err
	}
	return component.Listing{Kind: ledger.KindService, List: list, Watched: true}
}
