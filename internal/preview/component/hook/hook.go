// Package hook runs a preview's setup, migrate, seed and teardown hooks.
//
// A preview has one Cloud Run job for all its hooks. Writing the job starts one
// execution, and the write carries the etag of a read that showed none running. So
// of two writes that are meant for one run, only one starts anything, and two hooks
// never overlap. The job's stamp says which hook ran last.
package hook

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// Role stands in for a service's name in the job's name and marks.
	Role = "hooks"
	// maxTeardownTries is how often a teardown hook may fail before it is given up.
	maxTeardownTries = 3
)

// API is Cloud Run's jobs.
type API interface {
	Get(ctx context.Context, ref spec.Ref) (*spec.LiveJob, error)
	// List leaves out what only an execution can tell.
	List(ctx context.Context, project, region string) ([]*spec.LiveJob, error)
	// Start creates the job, or replaces it if live is not nil, and by that same
	// write starts one execution. It is a Conflict if the job has changed since live
	// was read. The operation ends with the execution.
	Start(ctx context.Context, want spec.WantedJob, live *spec.LiveJob) (spec.Accepted, error)
	Delete(ctx context.Context, live *spec.LiveJob) (spec.Accepted, error)
}

// Component manages one preview's job.
type Component struct {
	component.Env
	API   API
	State *ledger.Hooks
	// Name returns the nth candidate for the job's name.
	Name func(n int) spec.Ref
	// Replica is unique to this process, and makes run ids unique.
	Replica string
}

// Resource returns the ledger's name for a job.
func Resource(ref spec.Ref) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindJob, Ref: ref, Role: Role}
}

// job is the preview's job as one read showed it.
type job struct {
	ledger.Resource
	// live is nil if there is no job.
	live *spec.LiveJob
	// ranFor is how long a hook took whose end this read was the first to see.
	ranFor time.Duration
	// data is the Data of the next run.
	data []string
}

// claim reads the preview's job, under the first name that is not someone else's.
func (c Component) claim(ctx context.Context) (found job, err error) {
	candidate := func(n int) ledger.Resource {
		if tracked := c.All(ledger.KindJob); len(tracked) > 0 {
			return tracked[0]
		}
		return Resource(c.Name(n))
	}
	r, err := component.Claim("this preview's job", candidate(0), candidate, func(r ledger.Resource) (err error) {
		found, err = c.read(ctx, r)
		return err
	})
	if c.State.Teardown != nil && r.Name != "" {
		c.Track(r) // The job's removal is what runs the teardown.
	}
	return found, err
}

// read reads a job, and records its last run if that has ended.
func (c Component) read(ctx context.Context, r ledger.Resource) (job, error) {
	live, err := c.API.Get(ctx, r.Ref)
	if fault.Is(err, fault.NotFound) {
		c.NoteAbsent(r)
		return job{Resource: r}, nil
	}
	if err != nil {
		return job{}, err
	}
	running := live.Progress == spec.Running
	seen := component.Observation{
		Marks: live.Marks, UID: live.UID, Generation: live.Generation,
		Settled: !running && !live.Deleting, Deleting: live.Deleting,
	}
	if tracked := c.Lookup(r); tracked != nil && live.Generation > tracked.Generation {
		tracked.Sending = false // A start that is still on its way has an old etag.
	}
	if err := c.NotePresent(ctx, r, seen); err != nil {
		return job{}, err
	}
	found := job{Resource: r, live: live}
	if running || live.Stamp.RunID == c.State.Counted {
		return found, nil
	}
	if started := c.Track(r).WrittenAt; started.After(c.Attempt().Started) && live.Stamp.Hook != spec.Teardown {
		found.ranFor = c.Since(started)
	}
	c.recordRun(live)
	return found, nil
}

// recordRun brings the state up to date with a run that has ended.
func (c Component) recordRun(live *spec.LiveJob) {
	state, stamp, succeeded := c.State, live.Stamp, live.Progress == spec.Succeeded
	state.Counted, state.Migrated = stamp.RunID, ""
	if state.Seeded = seededDatabases(state.Seeded); len(state.Seeded) == 0 {
		state.Seeded = stamp.Seeded
	}
	followsSetup := stamp.Hook == spec.Migrate || stamp.Hook == spec.Seed
	state.SetUp = stamp.Hook == spec.Setup && succeeded || followsSetup && stamp.SetUp
	if state.Teardown == nil {
		state.Teardown = stamp.Teardown
	}
	switch {
	case stamp.Hook == spec.Migrate && succeeded:
		state.Migrated, state.MigrateTook = migration(stamp.Commit, stamp.Image, stamp.Data), live.Took
	case stamp.Hook == spec.Seed:
		if state.Migrated = stamp.Migrated; succeeded {
			state.Seeded = seedTargets(stamp.Data)
		}
	case stamp.Hook == spec.Teardown && succeeded:
		state.Teardown, state.TeardownTries, state.Left = nil, 0, nil
	case stamp.Hook == spec.Teardown:
		c.teardownFailed(stamp.Try, c.runFailed(live, live.Cause).Failure)
	}
}

func migration(commit, image string, data []string) string {
	return strings.Join(append([]string{commit, image}, data...), " ")
}

func (c Component) runFailed(live *spec.LiveJob, cause fault.Cause) component.Result {
	return c.Fail(ledger.Failure{
		Cause: cause, Message: live.Message, Hook: live.Stamp.Hook, Job: live.Ref, Execution: live.Execution,
	})
}

// watch records which hook is running. If the job is busy, the result has a due time.
func (c Component) watch(j job) (result component.Result, busy bool) {
	result.Timing.Hooks, c.State.Running = j.ranFor, ""
	if j.live == nil || j.live.Progress != spec.Running && !j.live.Deleting {
		return result, false
	}
	if !j.live.Deleting {
		c.State.Running = j.live.Stamp.Hook
	}
	result.Due = c.Await(j.Resource, j.live.UpdatedAt)
	return result, true
}

// backoffElapsed reports whether the wait before a hook's next try is over.
func (c Component) backoffElapsed(try int, first time.Duration) bool {
	if c.State.RetryAt.IsZero() {
		c.State.RetryAt = c.In(c.Backoff(try-2, first, schedule.MaxBackoff))
	}
	return c.Reached(c.State.RetryAt)
}

// start writes the job, which starts one run. The result is Failed if Cloud Run
// refuses the job.
func (c Component) start(ctx context.Context, j job, hook spec.Hook, task *spec.Job, try int) component.Result {
	state, attempt := c.State, c.Attempt()
	c.Track(j.Resource).Sending = true
	if _, err := c.Intend(ctx, j.Resource); err != nil {
		return component.Error(err)
	}
	stamp := spec.JobStamp{
		Hook: hook, Commit: attempt.Commit, Image: task.Image, Attempt: attempt.Seq, Try: try,
		SetUp: state.SetUp, Teardown: state.Teardown, Data: j.data, Seeded: seededDatabases(state.Seeded),
		RunID: spec.Fingerprint(fmt.Sprint(c.Replica, c.Now().UnixNano()))[:8],
	}
	if hook != spec.Teardown {
		stamp.Migrated, stamp.Seeded = state.Migrated, state.Seeded
	}
	accepted, err := c.API.Start(ctx, spec.WantedJob{Ref: j.Ref, Marks: c.Marks(Role), Spec: *task, Stamp: stamp}, j.live)
	if err != nil {
		result := c.WriteFailed(err, task.Account)
		if result.Failure != nil {
			c.Track(j.Resource).Sending = false
			result.Failure.Hook, result.Failure.Job, state.RetryAt = hook, j.Ref, time.Time{}
		}
		return result
	}
	state.Running, state.RetryAt, c.Track(j.Resource).Sending = hook, time.Time{}, false
	c.Log.LogAttrs(ctx, slog.LevelInfo, "hook started", slog.String("hook", string(hook)), slog.String("job", j.Name))
	return component.Result{Due: c.NoteAccepted(j.Resource, accepted)}
}

// Observe implements component.Component. If the job's name has become someone
// else's and a teardown is owed, Observe tracks another name for the job.
func (c Component) Observe(ctx context.Context, r ledger.Resource) component.Result {
	found, err := c.claim(ctx)
	result, _ := c.watch(found)
	if result.Err = err; c.Lookup(r) == nil {
		result.Phase = component.Gone
	}
	return result
}

// Listing finds the jobs of a place.
func Listing(api API, place spec.Place) component.Listing {
	list := func(ctx context.Context) (found []component.Marked, _ error) {
		lives, err := api.List(ctx, place.Project, place.Region)
		for _, live := range lives {
			r := Resource(live.Ref)
			r.UID, r.Generation = live.UID, live.Generation
			found = append(found, component.Marked{Resource: r, Marks: live.Marks})
		}
		return found, err
	}
	return component.Listing{Kind: ledger.KindJob, List: list, Optional: true, Watched: true}
}
