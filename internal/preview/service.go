package preview

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// maxRebuilds bounds the builds for an image that keeps going missing.
const maxRebuilds = 2

// step is what a service needs next.
type step int

const (
	stepCreate step = iota
	stepUpdate
	// stepRepair is an update that undoes a change made by hand.
	stepRepair
	// stepYield is an update that first lets a running rollout finish.
	stepYield
	stepAwait
	stepReady
	stepFailed
	// stepRefused means that this very write was refused before.
	stepRefused
)

// nextStep compares a service with what is wanted of it.
func nextStep(service *ledger.Service, want spec.Wanted, live *spec.Live, now time.Time) step {
	write := stepUpdate
	switch {
	case live == nil:
		write = stepCreate
	case live.Rollout == spec.Deleting:
		return stepAwait
	case live.Stamp.Hash != want.Stamp.Hash || live.Stamp.RevisionNonce != want.Stamp.RevisionNonce || live.Marks != want.Marks:
	case live.Rollout == spec.Failed && live.Stamp.Commit != want.Stamp.Commit:
		// A push retries a failure even if the spec is the same.
	case live.Generation != service.Repaired && spec.Drift(want.Spec, live) != "":
		// What still differs after a repair is the server's doing, and no
		// further write would change it.
		write = stepRepair
	case live.Rollout == spec.Rolling:
		return stepAwait
	case live.Rollout == spec.Failed:
		return stepFailed
	default:
		return stepReady
	}
	switch {
	case service.Failure != nil && service.Failure.Refused == want.Stamp.Hash:
		return stepRefused
	case live != nil && live.Rollout == spec.Rolling && now.Sub(live.UpdatedAt) < rolloutCourtesy:
		return stepYield
	}
	return write
}

// advance moves one service a step towards serving the head.
func (p *pass) advance(ctx context.Context, service *ledger.Service, pinned spec.Service, live *spec.Live) error {
	resource := serviceResource(service.Ref, service.Name)
	if live != nil && live.Rollout == spec.Failed && p.reached(service.RetryAt) {
		service.RevisionNonce, service.RetryAt = "retry-"+strconv.FormatInt(p.Now().UnixMilli(), 10), time.Time{}
	}
	want := p.want(service, pinned, live)
	step := nextStep(service, want, live, p.Now())
	switch step {
	case stepRefused:
		return nil
	case stepFailed:
		return p.rolloutFailed(service, live)
	case stepReady:
		if service.Accepted && service.State != ledger.Ready {
			p.timePhase(&p.rec.Attempt.Timing.Rollout, p.track(resource).WrittenAt, p.Now())
		}
		p.track(resource).Written = live.Generation
		service.State, service.Failure, service.Serving = ledger.Ready, nil, want.Stamp.Commit
		service.Withdrawn = false
		endRetries(service)
		if p.awaitsNewImage(service.Image) {
			service.State = ledger.Waiting
		}
		return nil
	}
	service.State, service.Failure, service.Accepted = ledger.Deploying, nil, step == stepAwait && live.Rollout == spec.Rolling
	switch step {
	case stepYield:
		p.deployAt(live.UpdatedAt.Add(rolloutCourtesy))
	case stepAwait:
		p.await(resource, live.UpdatedAt)
	default:
		return p.write(ctx, service, want, live, step)
	}
	return nil
}

func (p *pass) want(service *ledger.Service, pinned spec.Service, live *spec.Live) spec.Wanted {
	want := spec.Wanted{Ref: service.Ref, Marks: p.owner(p.at.Key).Mark(service.Name), Spec: pinned}
	want.Stamp = spec.Stamp{Hash: spec.Hash(want.Spec), Commit: p.rec.Pull.Head, RevisionNonce: service.RevisionNonce, Requested: p.rec.Controls.Requested}
	if service.RevisionNonce == "" && live != nil {
		want.Stamp.RevisionNonce = live.Stamp.RevisionNonce
	}
	return want
}

// write creates or updates a service, once the ledger names it.
func (p *pass) write(ctx context.Context, service *ledger.Service, want spec.Wanted, live *spec.Live, step step) error {
	// Stored with the intent: a new service counts its generations from 1 again.
	service.Repaired = 0
	resource, err := p.intend(ctx, serviceResource(service.Ref, service.Name))
	if err != nil {
		return err
	}
	if want.Spec.Access == spec.AccessPublic {
		p.restricted[service.Ref] = false
	}
	var accepted spec.Accepted
	if step == stepCreate {
		accepted, err = p.Cloud.Services.Create(ctx, want)
	} else {
		accepted, err = p.Cloud.Services.Update(ctx, want, live)
	}
	if err == nil || fault.Is(err, fault.Transient) {
		service.Undone = withUndone(service.Undone, step, want, live, resource.Written)
	}
	if err != nil {
		refusal, err := p.refusal(err, want.Spec.Account)
		if refusal != nil {
			// It is not asked for again until something changes.
			refusal.Refused = want.Stamp.Hash
			p.fail(service, *refusal)
		}
		return err
	}
	resource.Phase, resource.UID, resource.Generation, resource.Operation = ledger.Present, accepted.UID, accepted.Generation, accepted.Operation
	service.Accepted, p.restricted[service.Ref] = true, want.Spec.Access != spec.AccessPublic
	resource.Written = accepted.Generation
	why := "its spec changed"
	switch step {
	case stepCreate:
		why = "it did not exist"
	case stepRepair:
		service.Repaired, why = accepted.Generation, "its "+spec.Drift(want.Spec, live)+" was changed by hand"
	}
	p.log(ctx, slog.LevelInfo, "service written", slog.String("service", want.Name), slog.String("because", why))
	p.await(*resource, p.Now())
	return nil
}

// rolloutFailed reports a failure that a person must fix, or schedules a new
// revision after one that time will.
func (p *pass) rolloutFailed(service *ledger.Service, live *spec.Live) error {
	cause := p.allowForSpread(live.Cause, live.Spec.Account)
	known := service.Failure != nil && service.Failure.Revision == live.CreatedRevision && service.Failure.Refused == ""
	if cause == fault.ImageMissing && p.rec.Resource(p.imageResource(&p.rec, service.Name)) != nil && !known && service.Retries <= maxRebuilds {
		// An image that we built was cleaned up, or a teardown's delete came late.
		if cause = fault.Unavailable; service.RetryAt.IsZero() {
			service.Image.Digest, service.Build = "", ledger.Build{}
		}
	}
	if cause.Retryable() {
		service.State, service.Failure = ledger.Deploying, nil
		return p.retryLater(service, cause, live.Message)
	}
	if !known {
		p.fail(service, ledger.Failure{Cause: cause, Message: live.Message, Revision: live.CreatedRevision})
	}
	service.Accepted = true
	return nil
}

// noteServing records which commit takes a service's traffic.
func (p *pass) noteServing(ctx context.Context, service *ledger.Service, live *spec.Live) error {
	switch {
	case live == nil || live.ReadyRevision == "" || live.Rollout == spec.Deleting:
		service.Serving, service.Revision = "", ""
		if service.State == ledger.Ready {
			service.State = ledger.Deploying
		}
	case live.ReadyRevision == service.Revision:
	case live.Rollout == spec.Serving:
		service.Serving, service.Revision = live.Stamp.Commit, live.ReadyRevision
	default:
		// A rollout finished unseen, and a later one has replaced its stamp.
		commit, err := p.Cloud.Services.RevisionCommit(ctx, service.Ref, live.ReadyRevision)
		if err != nil && !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Refused) {
			return err
		}
		service.Serving, service.Revision = commit, live.ReadyRevision
	}
	return nil
}

func serviceResource(ref spec.Ref, role string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindService, Ref: ref, Role: role}
}

// observe reads a service and keeps the record true of it. It returns nil if
// there is none, and errForeign, having dropped it, if it lacks our marks.
func (p *pass) observe(ctx context.Context, r ledger.Resource) (*spec.Live, error) {
	live, err := p.Cloud.Services.Get(ctx, r.Ref)
	if err != nil {
		p.restricted[r.Ref] = fault.Is(err, fault.NotFound)
		return nil, p.noteAbsence(r, err)
	}
	settled := live.Rollout == spec.Serving || live.Rollout == spec.Failed
	if err := p.notePresence(ctx, r, sighting{live.Marks, live.UID, live.Generation, settled, live.Rollout == spec.Deleting}); err != nil {
		return nil, err
	}
	p.restricted[r.Ref] = live.Spec.Access != spec.AccessPublic || live.Rollout == spec.Deleting
	return live, nil
}

func (p *pass) removeService(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	live, err := p.observe(ctx, r)
	switch {
	case ignoreForeign(err) != nil:
		return false, err
	case live == nil:
		return true, nil
	case live.Rollout == spec.Deleting:
		p.await(r, live.UpdatedAt)
		return false, nil
	}
	// A record of format 1 has not reserved its names yet. No teardown waits for that.
	if !slices.ContainsFunc(p.rec.Names, func(n ledger.ServiceName) bool { return n.Role == r.Role }) {
		if err := p.reserveName(ctx, r.Ref, r.Role, true); err != nil {
			p.log(ctx, slog.LevelWarn, "could not reserve a name", slog.Any("error", err))
		}
	}
	gone, err = p.sendDelete(ctx, r, func() (spec.Accepted, error) { return p.Cloud.Services.Delete(ctx, live) })
	p.restricted[r.Ref] = p.restricted[r.Ref] || err == nil
	return gone, err
}

func (m *Manager) listServices(ctx context.Context) ([]component.Marked, error) {
	lives, err := m.Cloud.Services.List(ctx, m.Place.Project, m.Place.Region)
	found := make([]component.Marked, len(lives))
	for i, live := range lives {
		found[i] = component.Marked{Resource: serviceResource(live.Ref, live.Marks.Service), Marks: live.Marks}
		found[i].UID, found[i].Generation = live.UID, live.Generation
	}
	return found, err
}
