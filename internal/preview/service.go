package preview

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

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
	case live.Stamp.Hash != want.Stamp.Hash || live.Stamp.Token != want.Stamp.Token || live.Marks.Service != want.Marks.Service:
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
func (p *pass) advance(ctx context.Context, service *ledger.Service, planned config.Planned, live *spec.Live) error {
	resource := serviceResource(service.Ref, service.Name)
	if live != nil && live.Rollout == spec.Rolling {
		p.await(resource, live.UpdatedAt)
	}
	if err := p.resolveImage(ctx, service, planned, live); err != nil || service.Image.Digest == "" {
		return err
	}
	if live != nil && live.Rollout == spec.Failed && p.reached(service.RetryAt) {
		service.Token, service.RetryAt = "retry-"+strconv.FormatInt(p.Now().UnixMilli(), 10), time.Time{}
	}
	want := p.want(service, planned, live)
	step := nextStep(service, want, live, p.Now())
	switch step {
	case stepRefused:
		return nil
	case stepFailed:
		return p.rolloutFailed(service, live)
	case stepReady:
		service.State, service.Failure, service.Serving = ledger.Ready, nil, want.Stamp.Commit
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

func (p *pass) want(service *ledger.Service, planned config.Planned, live *spec.Live) spec.Wanted {
	want := spec.Wanted{Ref: service.Ref, Marks: p.owner(p.at.Key).Mark(service.Name), Spec: planned.Spec}
	want.Spec.Image = spec.Pin(planned.Spec.Image, service.Image.Digest)
	want.Stamp = spec.Stamp{Hash: spec.Hash(want.Spec), Commit: p.rec.Pull.Head, Token: service.Token, Requested: p.rec.Controls.Requested}
	if service.Token == "" && live != nil {
		want.Stamp.Token = live.Stamp.Token
	}
	return want
}

// write creates or updates a service, once the ledger names it.
func (p *pass) write(ctx context.Context, service *ledger.Service, want spec.Wanted, live *spec.Live, step step) error {
	resource, err := p.intend(ctx, serviceResource(service.Ref, service.Name))
	if err != nil {
		return err
	}
	var accepted spec.Accepted
	if step == stepCreate {
		accepted, err = p.Cloud.Services.Create(ctx, want)
	} else {
		accepted, err = p.Cloud.Services.Update(ctx, want, live)
	}
	if err != nil {
		return p.writeFailed(service, want, fault.Of(err))
	}
	resource.Phase, resource.UID, resource.Generation, resource.Operation = ledger.Present, accepted.UID, accepted.Generation, accepted.Operation
	service.Accepted, service.Repaired = true, 0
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

// writeFailed remembers a refusal, so that it is not asked for again until
// something changes, and returns any other error.
func (p *pass) writeFailed(service *ledger.Service, want spec.Wanted, err *fault.Error) error {
	if err.Kind != fault.Refused && err.Cause != fault.Propagation {
		return err
	}
	cause := p.allowForSpread(err.Cause, want.Spec.Account)
	if cause.Passes() {
		return &fault.Error{Kind: fault.Throttled, Cause: cause, Message: err.Message}
	}
	p.fail(service, ledger.Failure{Cause: cause, Message: err.Message, Refused: want.Stamp.Hash})
	return nil
}

// rolloutFailed reports a failure that a person must fix, or schedules a new
// revision after one that time will.
func (p *pass) rolloutFailed(service *ledger.Service, live *spec.Live) error {
	cause := p.allowForSpread(live.Cause, live.Spec.Account)
	if !cause.Passes() {
		if known := service.Failure; known == nil || known.Revision != live.CreatedRevision || known.Refused != "" {
			p.fail(service, ledger.Failure{Cause: cause, Message: live.Message, Revision: live.CreatedRevision})
		}
		service.Accepted = true
		return nil
	}
	service.State, service.Failure = ledger.Deploying, nil
	if service.RetryAt.IsZero() {
		service.RetryAt = p.Now().Add(p.backoff(service.Retries, 2*time.Second, 2*maxBackoff))
		service.Retries++
	}
	return &fault.Error{Kind: fault.Throttled, Cause: cause, Message: live.Message, RetryAt: service.RetryAt}
}

func (p *pass) fail(service *ledger.Service, failure ledger.Failure) {
	failure.Message, failure.At = excerpt(failure.Message), p.Now()
	if report.HasLogs(&failure) {
		failure.LogsDue = failure.At.Add(firstLogLook)
	}
	service.State, service.Failure = ledger.Failed, &failure
	endRetries(service)
}

func endRetries(service *ledger.Service) { service.Retries, service.RetryAt = 0, time.Time{} }

func retryingRollout(services []ledger.Service) bool {
	return slices.ContainsFunc(services, func(s ledger.Service) bool { return s.Retries > 0 })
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
	if fault.Is(err, fault.NotFound) {
		if tracked := p.rec.Resource(r); tracked != nil {
			tracked.Phase, tracked.UID, tracked.Generation, tracked.Operation = ledger.Planned, "", 0, ""
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := p.verifyMarks(r, live.Marks); err != nil {
		return nil, err
	}
	tracked := p.track(r)
	if tracked.UID == live.UID && live.Generation < tracked.Generation {
		return nil, &fault.Error{Kind: fault.Conflict, Cause: fault.Unavailable, Message: "Cloud Run does not show the last write to " + r.Name + " yet"}
	}
	if live.Generation != tracked.Generation || live.Rollout == spec.Serving || live.Rollout == spec.Failed {
		tracked.Operation = ""
	}
	tracked.Phase, tracked.UID, tracked.Generation = ledger.Present, live.UID, live.Generation
	if live.Rollout == spec.Deleting {
		tracked.Phase = ledger.Deleting
	}
	return live, nil
}

// await schedules the next look at a resource that has been changing since a
// time. With an operation to watch, that look is only a backstop.
func (p *pass) await(r ledger.Resource, since time.Time) {
	interval := pollInterval(p.Now().Sub(since), maxBackoff)
	if tracked := p.rec.Resource(r); tracked != nil && tracked.Operation != "" {
		interval = max(interval, 15*time.Second)
	}
	p.deployIn(interval)
}

func (p *pass) removeService(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	live, err := p.observe(ctx, r)
	switch {
	case err != nil && !errors.Is(err, errForeign):
		return false, err
	case live == nil:
		return true, nil
	case live.Rollout == spec.Deleting:
		p.await(r, live.UpdatedAt)
		return false, nil
	}
	resource, err := p.intend(ctx, r)
	if err != nil {
		return false, err
	}
	accepted, err := p.Cloud.Services.Delete(ctx, live)
	if err != nil {
		return fault.Is(err, fault.NotFound), ignore(err, fault.NotFound)
	}
	resource.Phase, resource.Generation, resource.Operation = ledger.Deleting, max(accepted.Generation, live.Generation), accepted.Operation
	p.log(ctx, slog.LevelInfo, "service deleted", slog.String("service", r.Name))
	p.await(r, p.Now())
	return false, nil
}

func (m *Manager) listServices(ctx context.Context) ([]marked, error) {
	lives, err := m.Cloud.Services.List(ctx, m.Place.Project, m.Place.Region)
	found := make([]marked, len(lives))
	for i, live := range lives {
		found[i] = marked{Resource: serviceResource(live.Ref, live.Marks.Service), marks: live.Marks}
		found[i].UID, found[i].Generation = live.UID, live.Generation
	}
	return found, err
}
