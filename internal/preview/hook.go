package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// A preview has one job for all its hooks. Writing the job starts one
// execution, and the write carries the etag of a read that showed none running.
// So of two writes meant for one run only one starts anything, and two hooks
// never overlap, whatever crashes or is lost. The job's stamp says what ran.

const (
	// jobRole stands in for a service's name in the job's name and marks.
	jobRole = "hooks"
	// maxTeardownTries is how often a teardown hook may fail before it is given up.
	maxTeardownTries = 3
)

func isJob(r ledger.Resource) bool { return r.Kind == ledger.KindJob }

// runHooks moves setup and migrate one step on, and reports whether the services
// may be deployed. A hook's job is nil while its image is not known.
func (p *pass) runHooks(ctx context.Context, jobs map[spec.Hook]*spec.Job) (open bool, _ error) {
	hooks := &p.rec.Hooks
	if len(jobs) == 0 && !slices.ContainsFunc(p.rec.Resources, isJob) {
		return true, nil
	}
	resource, live, err := p.claimJob(ctx)
	if err != nil || p.awaitJob(resource, live) {
		return false, err
	}
	// Until something has worked, the newest teardown is the best there is. From
	// then on, only that of a commit that serves replaces it.
	if teardown, wanted := jobs[spec.Teardown]; wanted && (hooks.Teardown == nil || !hooks.SetUp && !p.serves()) {
		if teardown == nil {
			return false, nil
		}
		hooks.Teardown, hooks.TeardownTries = teardown, 0
		p.track(resource)
	}

	for _, hook := range []spec.Hook{spec.Setup, spec.Migrate} {
		job, wanted := jobs[hook]
		switch {
		case !wanted, hook == spec.Setup && hooks.SetUp:
		case job == nil || p.rec.HookFailure() != nil:
			return false, nil
		case hook == spec.Setup || hooks.Migrated != migration(p.rec.Pull.Head, job.Image):
			return false, p.attemptHook(ctx, resource, live, hook, job)
		}
	}
	hooks.Failure = nil
	return true, nil
}

func migration(commit, image string) string { return commit + " " + image }

func (p *pass) serves() bool {
	return slices.ContainsFunc(p.rec.Services, func(s ledger.Service) bool { return s.Revision != "" && s.Name != spec.GatewayRole })
}

func (p *pass) servesHead() bool {
	return !slices.ContainsFunc(p.rec.Services, func(s ledger.Service) bool { return s.Serving != p.rec.Pull.Head })
}

// teardownNeeds reports whether the recorded teardown could not run without r.
func (p *pass) teardownNeeds(r ledger.Resource) bool {
	job := p.rec.Hooks.Teardown
	switch {
	case job == nil:
		return false
	case r.Kind == ledger.KindImage:
		return strings.HasPrefix(job.Image, spec.ImagePath(r.Ref)+"@")
	case r.Kind == ledger.KindSecretReaders:
		return slices.Contains(r.Members, "serviceAccount:"+job.Account) &&
			slices.ContainsFunc(job.Secrets(), func(secret string) bool { return p.secretRef(secret) == r.Ref })
	default:
		return isAccount(r) && r.Name == job.Account
	}
}

// hookJobs returns each hook's job, by its service's digest.
func (p *pass) hookJobs(plan config.Plan) map[spec.Hook]*spec.Job {
	if len(plan.Hooks) == 0 {
		return nil
	}
	jobs := make(map[spec.Hook]*spec.Job, len(plan.Hooks))
	for hook, planned := range plan.Hooks {
		jobs[hook] = nil
		// An image that CI is about to replace lacks this commit's migrations.
		service := p.rec.Service(planned.Service)
		if image := service.Image; image.Digest != "" && !p.awaitsNewImage(image) {
			planned.Job.Image = spec.Pin(image.Reference, image.Digest)
			if service.Build.Method == ledger.WithBuildpacks {
				planned.Job.Command, planned.Job.Args = spec.ThroughLauncher(planned.Job.Command, planned.Job.Args)
			}
			jobs[hook] = &planned.Job
		}
	}
	return jobs
}

// attemptHook starts a hook, unless it has already failed in this attempt.
func (p *pass) attemptHook(ctx context.Context, resource ledger.Resource, live *spec.LiveJob, hook spec.Hook, job *spec.Job) error {
	hooks, attempt, try := &p.rec.Hooks, p.rec.Attempt, 1
	// A first attempt may follow a lost ledger, which counted differently.
	if live != nil && live.Progress == spec.Unsuccessful && live.Stamp.Hook == hook && live.Stamp.Commit == attempt.Commit &&
		(live.Stamp.Attempt == attempt.Seq || attempt.Seq == 1) {
		cause := p.allowForSpread(live.Cause, job.Account)
		if !cause.Retryable() {
			hooks.Failure, hooks.FailedIn = p.hookFailure(live, cause), attempt.Seq
			return nil
		}
		// Its task never started, so this does not run it twice.
		if try = live.Stamp.Try + 1; !p.rested(try, 2*time.Second) {
			return &fault.Error{Kind: fault.Throttled, Cause: cause, Message: live.Message, RetryAt: hooks.RetryAt}
		}
	}
	refusal, err := p.startHook(ctx, resource, live, hook, job, try)
	if refusal != nil {
		hooks.Failure, hooks.FailedIn = refusal, attempt.Seq
	}
	return err
}

// rested reports whether the wait before a hook's next try is over.
func (p *pass) rested(try int, first time.Duration) bool {
	hooks := &p.rec.Hooks
	if hooks.RetryAt.IsZero() {
		hooks.RetryAt = p.Now().Add(p.clock().Backoff(try-2, first, schedule.MaxBackoff))
	}
	return p.reached(hooks.RetryAt)
}

// startHook returns a failure if Cloud Run refuses the job.
func (p *pass) startHook(ctx context.Context, r ledger.Resource, live *spec.LiveJob, hook spec.Hook, job *spec.Job, try int) (*ledger.Failure, error) {
	hooks, attempt := &p.rec.Hooks, p.rec.Attempt
	tracked, err := p.intend(ctx, r)
	if err != nil {
		return nil, err
	}
	accepted, err := p.Cloud.Jobs.Start(ctx, spec.WantedJob{Ref: r.Ref, Marks: p.owner(p.at.Key).Mark(jobRole), Spec: *job, Stamp: spec.JobStamp{
		Hook: hook, Commit: attempt.Commit, Image: job.Image, Attempt: attempt.Seq, Try: try, SetUp: hooks.SetUp, Teardown: hooks.Teardown,
		RunID: spec.Fingerprint(fmt.Sprint(p.Replica, p.Now().UnixNano()))[:8],
	}}, live)
	if err != nil {
		refusal, err := p.refusal(err, job.Account)
		if refusal != nil {
			refusal.Hook, refusal.Job, hooks.RetryAt = hook, r.Ref, time.Time{}
		}
		return refusal, err
	}
	tracked.Phase, tracked.UID, tracked.Generation, tracked.Operation = ledger.Present, accepted.UID, accepted.Generation, accepted.Operation
	hooks.Running, hooks.RetryAt = hook, time.Time{}
	p.log(ctx, slog.LevelInfo, "hook started", slog.String("hook", string(hook)), slog.String("job", r.Name))
	p.await(r, p.Now())
	return nil, nil
}

func (p *pass) hookFailure(live *spec.LiveJob, cause fault.Cause) *ledger.Failure {
	return p.failure(ledger.Failure{Cause: cause, Message: live.Message, Hook: live.Stamp.Hook, Job: live.Ref, Execution: live.Execution})
}

// claimJob reads the preview's job, moving on to another name for as long as
// the one that it has is someone else's. The job is nil if there is none.
func (p *pass) claimJob(ctx context.Context) (ledger.Resource, *spec.LiveJob, error) {
	for n := 0; n < maxCandidates; {
		r := ledger.Resource{Kind: ledger.KindJob, Role: jobRole}
		if i := slices.IndexFunc(p.rec.Resources, isJob); i >= 0 {
			r = p.rec.Resources[i]
		} else {
			name, _ := p.Name(p.subject(&p.rec, jobRole), n)
			r.Ref = p.serviceRef(name)
			n++
		}
		live, err := p.observeJob(ctx, r)
		if errors.Is(err, errForeign) {
			continue
		}
		if p.rec.Hooks.Teardown != nil {
			p.track(r) // Its removal is what runs the teardown.
		}
		return r, live, err
	}
	return ledger.Resource{}, nil, &fault.Error{Kind: fault.Refused, Message: "every name for this preview's job is someone else's"}
}

// observeJob reads a job, and counts its last run if that has ended.
func (p *pass) observeJob(ctx context.Context, r ledger.Resource) (*spec.LiveJob, error) {
	live, err := p.Cloud.Jobs.Get(ctx, r.Ref)
	if err != nil {
		return nil, p.noteAbsence(r, err)
	}
	err = p.notePresence(ctx, r, sighting{live.Marks, live.UID, live.Generation, live.Progress != spec.Running && !live.Deleting, live.Deleting})
	if err != nil {
		return nil, err
	}
	hooks, stamp := &p.rec.Hooks, live.Stamp
	if live.Progress == spec.Running || stamp.RunID == hooks.Counted {
		return live, nil
	}
	succeeded := live.Progress == spec.Succeeded
	if started := p.track(r).WrittenAt; started.After(p.rec.Attempt.Started) && stamp.Hook != spec.Teardown {
		p.rec.Attempt.Timing.Hooks += p.Now().Sub(started)
	}
	hooks.Counted, hooks.Migrated = stamp.RunID, ""
	hooks.SetUp = stamp.Hook == spec.Setup && succeeded || stamp.Hook == spec.Migrate && stamp.SetUp
	if hooks.Teardown == nil {
		hooks.Teardown = stamp.Teardown
	}
	switch {
	case stamp.Hook == spec.Migrate && succeeded:
		hooks.Migrated = migration(stamp.Commit, stamp.Image)
	case stamp.Hook == spec.Teardown && succeeded:
		hooks.Teardown, hooks.TeardownTries, hooks.Left = nil, 0, nil
	case stamp.Hook == spec.Teardown:
		p.teardownFailed(stamp.Try, p.hookFailure(live, live.Cause))
	}
	return live, nil
}

func (p *pass) teardownFailed(try int, failure *ledger.Failure) {
	hooks := &p.rec.Hooks
	if hooks.TeardownTries = try; try >= maxTeardownTries {
		hooks.Teardown, hooks.TeardownTries, hooks.Left = nil, 0, failure
	}
}

// awaitJob reports whether the job is busy, and if so schedules the next look.
func (p *pass) awaitJob(r ledger.Resource, live *spec.LiveJob) (busy bool) {
	p.rec.Hooks.Running = ""
	if live == nil || live.Progress != spec.Running && !live.Deleting {
		return false
	}
	if !live.Deleting {
		p.rec.Hooks.Running = live.Stamp.Hook
	}
	p.await(r, live.UpdatedAt)
	return true
}

// removeJob runs the recorded teardown, and then deletes the job.
func (p *pass) removeJob(ctx context.Context, r ledger.Resource) (gone bool, _ error) {
	hooks := &p.rec.Hooks
	live, err := p.observeJob(ctx, r)
	if errors.Is(err, errForeign) && hooks.Teardown != nil {
		_, _, err = p.claimJob(ctx)
		p.deployIn(0)
		return false, err
	}
	if err != nil || p.awaitJob(r, live) {
		return errors.Is(err, errForeign), ignoreForeign(err)
	}
	if hooks.Teardown != nil {
		return false, p.runTeardown(ctx, r, live)
	}
	hooks.SetUp, hooks.Migrated, hooks.Failure = false, "", nil
	if live == nil {
		return true, nil
	}
	return p.sendDelete(ctx, r, func() (spec.Accepted, error) { return p.Cloud.Jobs.Delete(ctx, live) })
}

func (p *pass) runTeardown(ctx context.Context, r ledger.Resource, live *spec.LiveJob) error {
	hooks := &p.rec.Hooks
	try := hooks.TeardownTries + 1
	if try > 1 && !p.rested(try, 3*time.Second) {
		p.deployAt(hooks.RetryAt)
		return nil
	}
	refusal, err := p.startHook(ctx, r, live, spec.Teardown, hooks.Teardown, try)
	if refusal != nil {
		p.teardownFailed(try, refusal)
		p.deployIn(0)
	}
	return err
}

func (m *Manager) listJobs(ctx context.Context) ([]component.Marked, error) {
	lives, err := m.Cloud.Jobs.List(ctx, m.Place.Project, m.Place.Region)
	found := make([]component.Marked, len(lives))
	for i, live := range lives {
		found[i] = component.Marked{Marks: live.Marks, Resource: ledger.Resource{
			Kind: ledger.KindJob, Ref: live.Ref, Role: jobRole, UID: live.UID, Generation: live.Generation,
		}}
	}
	return found, err
}
