package service

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// maxRebuilds bounds the builds for an image that keeps going missing.
const maxRebuilds = 2

// Want asks that a service serves a commit.
type Want struct {
	Service ledger.Resource
	Commit  string
	// Requested means that a command overrode the config's filters.
	Requested bool
}

// Kind implements component.Want.
func (Want) Kind() ledger.Kind { return ledger.KindService }

// Inputs are what the engine adds to a Want.
type Inputs struct {
	// Spec names every image by its digest.
	Spec spec.Service
	// Live is this pass's Read of the service.
	Live *spec.Live
	// Failure is the service's last failure in this attempt, or nil.
	Failure *ledger.Failure
	// Rebuild forgets the service's image so that it is built again. It is nil
	// unless we built that image.
	Rebuild func()
}

// State is the part of a record that Apply keeps.
type State struct {
	*ledger.Rollout
	*ledger.Retry
}

// Apply moves a service one step towards serving the commit.
func (c Component) Apply(ctx context.Context, want Want, in Inputs, state State) component.Result {
	live := in.Live
	if live != nil && live.Rollout == spec.Failed && c.Reached(state.RetryAt) {
		state.RevisionNonce, state.RetryAt = "retry-"+strconv.FormatInt(c.Now().UnixMilli(), 10), time.Time{}
	}
	wanted := c.wanted(want, in, state.RevisionNonce)
	step := nextStep(wanted, live, state.Repaired, in.Failure, c.Now())
	switch step {
	case stepRefused:
		return component.Result{Phase: component.Failed}
	case stepFailed:
		return c.rolloutFailed(in, state)
	case stepReady:
		return c.ready(want, live, state)
	}
	state.Accepted = step == stepAwait && live.Rollout == spec.Rolling
	switch step {
	case stepYield:
		return component.Result{Due: live.UpdatedAt.Add(rolloutCourtesy)}
	case stepAwait:
		return component.Result{Due: c.Await(want.Service, live.UpdatedAt)}
	default:
		return c.write(ctx, wanted, live, step, state)
	}
}

// wanted returns the whole of what a write would send.
func (c Component) wanted(want Want, in Inputs, nonce string) spec.Wanted {
	if nonce == "" && in.Live != nil {
		nonce = in.Live.Stamp.RevisionNonce
	}
	return spec.Wanted{
		Ref: want.Service.Ref, Marks: c.Marks(want.Service.Role), Spec: in.Spec,
		Stamp: spec.Stamp{
			Hash: spec.Hash(in.Spec), Commit: want.Commit, RevisionNonce: nonce, Requested: want.Requested,
			Open: mayOpen(&in.Spec, in.Live),
		},
	}
}

func (c Component) ready(want Want, live *spec.Live, state State) component.Result {
	result, tracked := component.Result{Phase: component.Ready}, c.Track(want.Service)
	if state.Accepted && !tracked.WrittenAt.IsZero() {
		result.Timing.Rollout = c.Since(tracked.WrittenAt)
	}
	tracked.Written = live.Generation
	state.Serving, state.Withdrawn, *state.Retry = want.Commit, false, ledger.Retry{}
	return result
}

// write creates or updates a service, once the ledger names it.
func (c Component) write(
	ctx context.Context, want spec.Wanted, live *spec.Live, step step, state State,
) component.Result {
	// This is stored with the intent, because a new service counts its generations from 1 again.
	state.Repaired = 0
	tracked, err := c.Intend(ctx, Resource(want.Ref, want.Marks.Service))
	if err != nil {
		return component.Error(err)
	}
	if exposure := want.Exposure(); exposure.Public || len(exposure.OpenPaths) > 0 {
		delete(c.exposures, want.Ref) // The write may land even if it returns an error.
	}
	var accepted spec.Accepted
	sent := want
	if step == stepCreate {
		accepted, err = c.api.Create(ctx, want)
	} else {
		sent, accepted, err = c.update(ctx, want, live)
	}
	if err == nil || fault.Is(err, fault.Transient) {
		state.Undone = withUndone(state.Undone, step, want, live, tracked.Written)
	}
	if err != nil {
		result := c.WriteFailed(err, want.Spec.Account)
		if result.Failure != nil {
			result.Failure.Refused = want.Stamp.Hash // The same spec is not sent again.
		}
		return result
	}
	state.Accepted, tracked.Written = true, accepted.Generation
	c.exposures[want.Ref] = sent.Exposure()
	why := "its spec changed"
	switch step {
	case stepCreate:
		why = "it did not exist"
	case stepOpen:
		why = "its guard now takes all its requests"
	case stepRepair:
		state.Repaired, why = accepted.Generation, "its "+spec.Drift(want.Spec, live)+" was changed by hand"
	}
	c.Log.LogAttrs(ctx, slog.LevelInfo, "service written", slog.String("service", want.Name), slog.String("because", why))
	return component.Result{Due: c.NoteAccepted(*tracked, accepted)}
}

// rolloutFailed reports a failure that a person must fix, or schedules a new
// revision if the cause passes with time.
func (c Component) rolloutFailed(in Inputs, state State) component.Result {
	live := in.Live
	cause := c.ExplainDenial(live.Cause, live.Spec.Account)
	reported := in.Failure != nil && in.Failure.Revision == live.CreatedRevision && in.Failure.Refused == ""
	mayRebuild := in.Rebuild != nil && !reported && state.Retries <= maxRebuilds
	if cause == fault.ImageMissing && mayRebuild {
		// An image that we built was cleaned up, or a teardown's delete came late.
		if cause = fault.Unavailable; state.RetryAt.IsZero() {
			in.Rebuild()
		}
	}
	if cause.Retryable() {
		return component.Error(c.RetryLater(state.Retry, cause, live.Message))
	}
	state.Accepted = true
	if reported {
		return component.Result{Phase: component.Failed}
	}
	return c.Fail(ledger.Failure{Cause: cause, Message: live.Message, Revision: live.CreatedRevision})
}
