package preview

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// buildShowsWithin is how long a build whose start had an unknown outcome is
// looked for. Cloud Build has no request id, so only then is it started again.
const buildShowsWithin = 2 * time.Minute

// maxBuildRetries bounds the paid builds after faults of Cloud Build's own.
const maxBuildRetries = 5

// workshop returns where a pull request builds. It has no account if the
// operator has not set that up.
func (m *Manager) workshop(pull ledger.Pull) spec.Workshop {
	rule := m.Policy.Rule(pull.Repository)
	if pull.Fork {
		return spec.Workshop{Place: m.Place, Account: rule.ForkBuildAccount}
	}
	return spec.Workshop{Place: m.Place, Account: cmp.Or(rule.BuildAccount, m.BuildAccount)}
}

// Workshops returns every place where a build may have left something.
func (s Settings) Workshops() (workshops []spec.Workshop) {
	accounts := append(slices.Clone(s.Policy.BuildAccounts()), s.BuildAccount)
	slices.Sort(accounts)
	for _, account := range slices.Compact(accounts) {
		if account != "" {
			workshops = append(workshops, spec.Workshop{Place: s.Place, Account: account})
		}
	}
	return workshops
}

func (m *Manager) imageResource(rec *ledger.Record, service string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindImage, Ref: m.workshop(rec.Pull).Image(m.owner(rec.Key).Mark(service)), Role: service}
}

// buildResources returns those of a service's build in progress.
func buildResources(service *ledger.Service) (build, source ledger.Resource) {
	return ledger.Resource{Kind: ledger.KindBuild, Ref: service.Build.Ref, Role: service.Name},
		ledger.Resource{Kind: ledger.KindSource, Ref: service.Build.Source, Role: service.Name}
}

// build moves a service's image one step towards existing. A build that is
// superseded is no longer wanted, and so is cancelled like any such resource.
func (p *pass) build(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	// The settings, or a fork's config, can change within an attempt.
	asked := fingerprint(fmt.Sprintf("%s %q %q %q %q", service.Image.Reference, recipe.Context, recipe.Dockerfile, recipe.Target, recipe.Args))
	if known := service.Build.Recipe; known != "" && known != asked {
		service.Build.Attempt, service.Image.Digest, service.Failure = 0, "", nil
	}
	defer func() { service.Build.Recipe = asked }()
	if service.Image.Digest != "" || service.Failure != nil {
		return nil
	}
	err := p.weighInputs(ctx, service, recipe)
	if err == nil && service.Build.Digest == "" {
		err = p.followBuild(ctx, service, recipe)
	}
	// NotFound is a bucket or a repository that the operator has not made.
	if fault.Is(err, fault.Refused) || fault.Is(err, fault.NotFound) {
		cause := fault.Of(err)
		if cause.Cause != fault.BadSource && cause.Cause != fault.InvalidSpec && cause.Cause != fault.GitHubRefuses {
			cause.Cause = fault.NoBuilds
		}
		service.Build = ledger.Build{}
		p.fail(service, ledger.Failure{Cause: cause.Cause, Message: cause.Message})
		return nil
	}
	service.Image.Digest = service.Build.Digest
	return err
}

// weighInputs works out, once for each attempt, what is to be built, and finds
// the image if those inputs were built before.
func (p *pass) weighInputs(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	pull, build := p.rec.Pull, &service.Build
	if p.workshop(pull).Account == "" {
		setting := "BOT_BUILD_SERVICE_ACCOUNT, or build_account in the policy,"
		if pull.Fork {
			setting = "fork_build_account in the policy"
		}
		return &fault.Error{Kind: fault.Refused, Cause: fault.NoBuilds, Message: setting + " is not set"}
	}
	if build.Attempt == p.rec.Attempt.Seq {
		return nil
	}
	found, err := p.GitHub.BuildContext(ctx, p.at, pull.Head, recipe)
	if err != nil {
		return p.fromGitHub(err)
	}
	recipe.Dockerfile = found.Dockerfile
	inputs := fmt.Sprintf("%s %s %q %q %q", service.Image.Reference, found.Fingerprint, recipe.Dockerfile, recipe.Target, recipe.Args)
	if pull.Fork {
		inputs += pull.Head
	}
	if key := fingerprint(inputs); key != build.Key {
		*build = ledger.Build{Key: key, Dockerfile: found.Dockerfile}
	}
	// Any fork's build can move a tag of the forks' repository, so a fork uses
	// only the digest that its own build reports. A digest that is known may have
	// been cleaned up since.
	if build.Ref.Name == "" && (build.Digest != "" || !pull.Fork) {
		reference := service.Image.Reference + ":" + build.Key
		if build.Digest != "" {
			reference = spec.Pin(reference, build.Digest)
		}
		digest, err := p.Cloud.Registry.Digest(ctx, reference)
		if err := ignore(err, fault.NotFound, fault.Refused); err != nil {
			return err
		}
		if build.Digest = digest; digest != "" {
			p.track(p.imageResource(&p.rec, service.Name)).Phase = ledger.Present
		}
	}
	build.Attempt = p.rec.Attempt.Seq
	return nil
}

// fromGitHub keeps trouble with GitHub from being reported as the author's, or as
// Google's. A new token can be refused for some seconds.
func (p *pass) fromGitHub(err error) error {
	switch cause := fault.Of(err); {
	case cause.Cause == fault.BadSource:
		return err
	case cause.Kind == fault.Refused && p.rec.Delay.Lasting:
		return &fault.Error{Kind: fault.Refused, Cause: fault.GitHubRefuses, Message: cause.Message}
	default:
		return &fault.Error{Kind: fault.Throttled, Cause: fault.GitHubDown, Message: cause.Message, RetryAt: cause.RetryAt}
	}
}

func (p *pass) followBuild(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	service.State = ledger.Building
	resource, _ := buildResources(service)
	tracked := p.rec.Resource(resource)
	if tracked == nil || tracked.Phase == ledger.Planned && !tracked.Sending {
		return p.startBuild(ctx, service, recipe)
	}
	builds, err := p.Cloud.Builds.Find(ctx, resource.Ref)
	switch waited := p.Now().Sub(tracked.WrittenAt); {
	case err != nil:
		return err
	case len(builds) == 0 && waited >= buildShowsWithin:
		return p.startBuild(ctx, service, recipe)
	case len(builds) == 0:
		p.deployIn(pollInterval(waited, 15*time.Second))
		return nil
	}
	live := builds[0]
	tracked.Phase, tracked.UID, tracked.Operation, tracked.Sending = ledger.Present, live.ID, "", false
	if live.Progress == spec.Running {
		tracked.Operation = live.Operation
		p.await(resource, tracked.WrittenAt)
		return nil
	}
	service.Build.Ref, service.Build.Source, service.Build.SourceGeneration = spec.Ref{}, spec.Ref{}, 0
	switch {
	case live.Progress == spec.Succeeded:
		service.Build.Digest = live.Digest
		p.track(p.imageResource(&p.rec, service.Name)).Phase = ledger.Present
	case live.Cause.Passes() && service.Retries < maxBuildRetries:
		service.RetryAt = time.Time{}
		return p.retryLater(service, live.Cause, live.Message)
	default:
		p.fail(service, ledger.Failure{Cause: fault.BuildFailed, Message: live.Message, Build: live.ID, Step: excerpt(live.Step)})
	}
	return nil
}

func (p *pass) startBuild(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	if service.RetryAt.After(p.Now()) {
		return p.retryLater(service, fault.Unavailable, "a build is to be tried again")
	}
	build, workshop, marks := &service.Build, p.workshop(p.rec.Pull), p.owner(p.at.Key).Mark(service.Name)
	if build.SourceGeneration == 0 {
		// Each upload has a name of its own, so that a late one replaces nothing.
		id := strconv.FormatInt(p.Now().UnixMicro(), 36)
		build.Ref, build.Source = workshop.Build(marks, id), workshop.Source(marks, id)
		if err := p.upload(ctx, service, recipe.Context); err != nil {
			return err
		}
	}
	resource, _ := buildResources(service)
	p.track(p.imageResource(&p.rec, service.Name))
	p.track(resource).Sending = true
	tracked, err := p.intend(ctx, resource)
	if err != nil {
		p.track(resource).Sending = false
		return err
	}
	recipe.Dockerfile = build.Dockerfile
	live, err := p.Cloud.Builds.Start(ctx, spec.BuildRequest{
		Ref: build.Ref, Marks: marks, Account: workshop.Account, Build: recipe, Source: build.Source, SourceGeneration: build.SourceGeneration,
		Image: service.Image.Reference, Tag: build.Key, Cache: !p.rec.Pull.Fork,
	})
	if tracked.Phase, tracked.Sending = ledger.Planned, fault.Is(err, fault.Transient); err != nil {
		return err
	}
	tracked.Phase, tracked.UID, tracked.Operation = ledger.Present, live.ID, live.Operation
	p.log(ctx, slog.LevelInfo, "build started", slog.String("service", service.Name), slog.String("build", live.ID))
	p.await(resource, p.Now())
	return nil
}

// upload streams the source through this process, so that no GitHub token or
// link reaches a build.
func (p *pass) upload(ctx context.Context, service *ledger.Service, folder string) error {
	_, source := buildResources(service)
	tracked, err := p.intend(ctx, source)
	if err != nil {
		return err
	}
	archive, err := p.GitHub.Archive(ctx, p.at, p.rec.Pull.Head, folder)
	if err != nil {
		return p.fromGitHub(err)
	}
	defer func() { _ = archive.Close() }()
	if err := p.lease.Check(); err != nil {
		return err
	}
	if service.Build.SourceGeneration, err = p.Cloud.Sources.Put(ctx, source.Ref, archive); err == nil {
		tracked.Phase = ledger.Present
	}
	return err
}
