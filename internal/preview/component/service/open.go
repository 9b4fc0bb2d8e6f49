package service

import (
	"context"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// A guard can ask visitors to sign in only while Cloud Run's invoker check is off. The check belongs to
// the service and changes at once, but a revision that fails leaves the previous revision serving. So the
// check is off only while every revision that can take a request has a guard, and no such guard opens
// more paths than the newest one. Stamp.Open records that on the service.

// mayOpen reports whether a write of want may have the invoker check off.
func mayOpen(want *spec.Service, live *spec.Live) bool {
	switch {
	case !want.SignsIn():
		return false
	case live == nil:
		return true
	case !live.Spec.SignsIn() || !spec.IncludeAll(want.Guard.Settings.OpenPaths, live.Spec.Guard.Settings.OpenPaths):
		return false
	default:
		onlyNewestServes := live.Rollout == spec.Serving && !live.Altered
		return live.Spec.Access == spec.AccessReviewers || onlyNewestServes
	}
}

// update sends want. If want replaces the guard with the invoker check, update only turns the check
// on, and a later pass removes the guard. It returns what it sent.
func (c Component) update(ctx context.Context, want spec.Wanted, live *spec.Live) (spec.Wanted, spec.Accepted, error) {
	losesGuard := live.Spec.Access == spec.AccessReviewers && !want.Spec.SignsIn()
	if losesGuard && want.Spec.Access != spec.AccessPublic {
		closed := live.Wanted
		closed.Stamp.Open = false
		// Cloud Run may refuse the old spec by now, for example if its account is gone. want turns the check on too.
		if accepted, err := c.api.Update(ctx, closed, live); !fault.Is(err, fault.Refused) {
			return closed, accepted, err
		}
	}
	accepted, err := c.api.Update(ctx, want, live)
	return want, accepted, err
}
