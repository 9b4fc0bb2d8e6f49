package hook

import (
	"context"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// Want asks that setup, migrate and seed have succeeded for a commit.
type Want struct {
	Commit string
	// Hooks have no image yet. Each uses the image of the service that it names.
	Hooks map[spec.Hook]config.PlannedHook
}

// Kind implements component.Want.
func (Want) Kind() ledger.Kind { return ledger.KindJob }

// Inputs are what the engine adds to a Want.
type Inputs struct {
	// Tasks has an entry for each wanted hook. It is nil while the hook's image is not known.
	Tasks map[spec.Hook]*spec.Job
	// Serving means that some commit of the preview takes traffic.
	Serving bool
	// Data identifies the preview's databases. It changes when a database is made again.
	Data []string
}

// Apply moves setup, migrate and seed one step on. It is Ready when the services may be
// deployed.
func (c Component) Apply(ctx context.Context, want Want, in Inputs) component.Result {
	if len(in.Tasks) == 0 && len(c.All(ledger.KindJob)) == 0 {
		return component.Result{Phase: component.Ready}
	}
	found, err := c.claim(ctx)
	if err != nil {
		return component.Error(err)
	}
	found.data = in.Data
	watched, busy := c.watch(found)
	if busy {
		return watched
	}
	result := c.runNext(ctx, found, want.Commit, in)
	result.Add(watched)
	if result.Failure != nil {
		c.State.Failure, c.State.FailedIn = result.Failure, c.Attempt().Seq
	}
	return result
}

// runNext starts the first hook that has yet to succeed.
func (c Component) runNext(ctx context.Context, j job, commit string, in Inputs) component.Result {
	state := c.State
	// Until something has worked, the newest teardown is the best there is. From
	// then on, only the teardown of a commit that serves replaces it.
	nothingWorked := !state.SetUp && !in.Serving
	if teardown, wanted := in.Tasks[spec.Teardown]; wanted && (state.Teardown == nil || nothingWorked) {
		if teardown == nil {
			return component.Result{}
		}
		state.Teardown, state.TeardownTries = teardown, 0
		c.Track(j.Resource)
	}
	for _, hook := range []spec.Hook{spec.Setup, spec.Migrate, spec.Seed} {
		task, wanted := in.Tasks[hook]
		switch {
		case !wanted, hook == spec.Setup && state.SetUp, hook == spec.Seed && isSeeded(state.Seeded, in.Data):
		case state.Failure != nil && state.FailedIn == c.Attempt().Seq:
			return component.Result{Phase: component.Failed}
		case task == nil:
			return component.Result{}
		case hook != spec.Migrate || state.Migrated != migration(commit, task.Image, in.Data):
			return c.run(ctx, j, hook, task)
		}
	}
	state.Failure = nil
	return component.Result{Phase: component.Ready}
}

// Idle is Ready if no hook is running, and no start whose outcome is unknown can still take effect.
func (c Component) Idle(ctx context.Context) component.Result {
	if len(c.All(ledger.KindJob)) == 0 {
		return component.Result{Phase: component.Ready}
	}
	found, err := c.claim(ctx)
	if err != nil {
		return component.Error(err)
	}
	if watched, busy := c.watch(found); busy {
		return watched
	}
	if tracked := c.Lookup(found.Resource); tracked != nil && tracked.Sending {
		if landed := tracked.WrittenAt.Add(schedule.LandsWithin); !c.Reached(landed) {
			return component.Result{Due: ledger.Earliest(landed, c.Await(found.Resource, tracked.WrittenAt))}
		}
	}
	return component.Result{Phase: component.Ready}
}

const wholePreview = "preview"

// seededDatabases returns what still counts as seeded after a teardown. A database can outlast a removal
// that is cut short.
func seededDatabases(seeded []string) []string {
	if slices.Contains(seeded, wholePreview) {
		return nil
	}
	return seeded
}

// seedTargets returns what a run of seed counts for. Without databases, that is the preview itself.
func seedTargets(data []string) []string {
	if len(data) == 0 {
		return []string{wholePreview}
	}
	return data
}

// isSeeded reports whether seed has run on any of the databases. Adding a database does not seed the others twice.
func isSeeded(seeded, data []string) bool {
	return slices.ContainsFunc(seedTargets(data), func(target string) bool { return slices.Contains(seeded, target) })
}

// run starts a hook, unless its last run in this attempt has failed for good.
func (c Component) run(ctx context.Context, j job, hook spec.Hook, task *spec.Job) component.Result {
	if !failedIn(c.Attempt(), hook, j.live) || !slices.Equal(j.live.Stamp.Data, j.data) {
		return c.start(ctx, j, hook, task, 1)
	}
	cause := c.ExplainDenial(j.live.Cause, task.Account)
	if !cause.Retryable() {
		return c.runFailed(j.live, cause)
	}
	// The hook's task never started, so another try does not run it twice.
	try := j.live.Stamp.Try + 1
	if !c.backoffElapsed(try, 2*time.Second) {
		return component.Error(&fault.Error{
			Kind: fault.Throttled, Cause: cause, Message: j.live.Message, RetryAt: c.State.RetryAt,
		})
	}
	return c.start(ctx, j, hook, task, try)
}

// failedIn reports whether the job's last run was a failure of this hook in this attempt.
func failedIn(attempt ledger.Attempt, hook spec.Hook, live *spec.LiveJob) bool {
	if live == nil || live.Progress != spec.Unsuccessful {
		return false
	}
	// A first attempt may follow a lost ledger, which counted differently.
	sameAttempt := live.Stamp.Attempt == attempt.Seq || attempt.Seq == 1
	return live.Stamp.Hook == hook && live.Stamp.Commit == attempt.Commit && sameAttempt
}
