package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// buildRefusals are the causes that have a diagnosis of their own. Any other
// refusal means that builds are not set up.
var buildRefusals = []fault.Cause{
	fault.BadSource, fault.InvalidSpec, fault.GitHubRefuses, fault.BuildRegion, fault.SecretDenied, fault.SecretMissing,
}

// build environment returns where a pull request builds. It has no account if the
// operator has not set that up.
func (m *Manager) buildEnv(pull ledger.Pull) spec.BuildEnv {
	rule := m.Policy.Rule(pull.Repository)
	if pull.Fork {
		return m.BuildEnvOf(rule.ForkBuildAccount)
	}
	return m.BuildEnvOf(cmp.Or(rule.BuildAccount, m.BuildAccount))
}

func (m *Manager) imageResource(rec *ledger.Record, service string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindImage, Ref: m.buildEnv(rec.Pull).Image(m.owner(rec.Key).Mark(service)), Role: service}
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
	asked := spec.Fingerprint(fmt.Sprintf("%s %q %s", service.Image.Reference, recipe.Context, describeRecipe(recipe)))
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
		if !slices.Contains(buildRefusals, cause.Cause) {
			cause.Cause = fault.NoBuilds
		}
		service.Build = ledger.Build{}
		p.fail(service, ledger.Failure{Cause: cause.Cause, Message: cause.Message})
		return nil
	}
	// After an error, the build's digest may still be that of an earlier commit.
	if err != nil {
		return err
	}
	service.Image.Digest = service.Build.Digest
	return nil
}

// describeRecipe returns the settings that decide what a context is built into.
// The machine's size is not among them.
func describeRecipe(recipe spec.Build) string {
	text := fmt.Sprintf("%q %q %q", recipe.Dockerfile, recipe.Target, recipe.Args)
	if len(recipe.Secrets) > 0 {
		text += fmt.Sprintf(" %q", recipe.Secrets)
	}
	return text
}

func (p *pass) sourceRequest(recipe spec.Build) SourceRequest {
	pull := p.rec.Pull
	request := SourceRequest{Commit: pull.Head, Repository: pull.Repository, Build: recipe, Fork: pull.Fork}
	if !pull.Fork {
		request.Submodules = p.Policy.Rule(pull.Repository).Submodules
	}
	return request
}

func methodOf(c BuildContext) ledger.BuildMethod {
	if c.Dockerfile == "" {
		return ledger.WithBuildpacks
	}
	return ledger.WithDockerfile
}

// weighInputs works out, once for each attempt, what is to be built, and finds
// the image if those inputs were built before.
func (p *pass) weighInputs(ctx context.Context, service *ledger.Service, recipe spec.Build) error {
	pull, build := p.rec.Pull, &service.Build
	if p.buildEnv(pull).Account == "" {
		setting := "BOT_BUILD_SERVICE_ACCOUNT, or build_account in the policy,"
		if pull.Fork {
			setting = "fork_build_account in the policy"
		}
		return &fault.Error{Kind: fault.Refused, Cause: fault.NoBuilds, Message: setting + " is not set"}
	}
	// A source from a record of format 1 has another layout. Only a build that was
	// already started can use that source.
	resource, _ := buildResources(service)
	tracked := p.rec.Resource(resource)
	started := tracked != nil && tracked.Phase == ledger.Present
	if build.Attempt == p.rec.Attempt.Seq && (build.Method != "" || started) {
		return nil
	}
	found, err := p.GitHub.BuildContext(ctx, p.at, p.sourceRequest(recipe))
	if err != nil {
		return p.fromGitHub(err)
	}
	recipe.Dockerfile = found.Dockerfile
	inputs := fmt.Sprintf("%s %s %s %s", service.Image.Reference, found.Fingerprint, methodOf(found), describeRecipe(recipe))
	if pull.Fork {
		inputs += pull.Head
	}
	if key := spec.Fingerprint(inputs); key != build.Key {
		*build = ledger.Build{Key: key, Dockerfile: found.Dockerfile, Method: methodOf(found)}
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
		if err := fault.Ignore(err, fault.NotFound, fault.Refused); err != nil {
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
