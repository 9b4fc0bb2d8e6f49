package image

import (
	"context"
	"fmt"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// buildRefusals are the causes that have a diagnosis of their own. Any other
// refusal means that builds are not set up.
var buildRefusals = []fault.Cause{
	fault.BadSource, fault.InvalidSpec, fault.GitHubRefuses, fault.BuildRegion, fault.SecretDenied, fault.SecretMissing,
}

// builder is one call of Apply for an image that we build.
type builder struct {
	Component
	want  Want
	in    Inputs
	state buildState
}

// buildState is the part of a record that one build keeps. A service's builds share their Retry.
type buildState struct {
	Image *ledger.Image
	Build *ledger.Build
	*ledger.Retry
}

// forgetRun makes a build's run and its source unwanted.
func forgetRun(build *ledger.Build) {
	build.Ref, build.Source, build.SourceGeneration = spec.Ref{}, spec.Ref{}, 0
}

// buildResources returns the ledger's names for a build in progress.
func buildResources(service string, state ledger.Build) (build, source ledger.Resource) {
	return ledger.Resource{Kind: ledger.KindBuild, Ref: state.Ref, Role: service},
		ledger.Resource{Kind: ledger.KindSource, Ref: state.Source, Role: service}
}

func (b builder) resources() (build, source ledger.Resource) {
	return buildResources(b.want.Service, *b.state.Build)
}

// apply moves the image one step towards existing. A build that is superseded is
// no longer wanted, so the engine cancels it like any unwanted resource.
func (b builder) apply(ctx context.Context) component.Result {
	state := b.state
	switch {
	case state.Image.Digest != "":
		return component.Result{Phase: component.Ready}
	case b.in.Failed:
		return component.Result{Phase: component.Failed}
	}
	result := component.Error(b.resolveInputs(ctx))
	if result.Err == nil && state.Build.Digest == "" {
		result = b.follow(ctx)
	}
	// NotFound is a bucket or a repository that the operator has not made.
	if fault.Is(result.Err, fault.Refused) || fault.Is(result.Err, fault.NotFound) {
		refusal := fault.Of(result.Err)
		if !slices.Contains(buildRefusals, refusal.Cause) {
			refusal.Cause = fault.NoBuilds
		}
		*state.Build = ledger.Build{Recipe: state.Build.Recipe}
		failed := b.Fail(ledger.Failure{Cause: refusal.Cause, Message: refusal.Message})
		failed.Woken = result.Woken
		return failed
	}
	// After an error, the build's digest may still be that of an earlier commit.
	if result.Err == nil && state.Build.Digest != "" {
		state.Image.Digest, result.Phase = state.Build.Digest, component.Ready
	}
	return result
}

// describeRecipe returns the settings that decide what a context is built into.
// The machine's size is not among them.
func describeRecipe(recipe spec.Build) string {
	text := fmt.Sprintf("%q %q %q", recipe.Dockerfile, recipe.Target, recipe.Args)
	if len(recipe.Secrets) > 0 {
		text += fmt.Sprintf(" %q", recipe.Secrets)
	}
	if site := recipe.Static; site != nil {
		text += fmt.Sprintf(" static %q %q %q %t", site.Command, site.Image, site.Output, site.SPA)
	}
	if recipe.Base != "" {
		text += fmt.Sprintf(" base %q %q", recipe.Base, recipe.Files)
	}
	return text
}

func (c BuildContext) method(recipe spec.Build) ledger.BuildMethod {
	switch {
	case recipe.Static != nil:
		return ledger.AsStaticSite
	case recipe.Base != "":
		return ledger.ByAddingFiles
	case c.Dockerfile == "":
		return ledger.WithBuildpacks
	default:
		return ledger.WithDockerfile
	}
}

// resolveInputs works out, once for each attempt, what is to be built. It finds the
// image if the same inputs were built before.
func (b builder) resolveInputs(ctx context.Context) error {
	want, build := b.want, b.state.Build
	if want.Build.Env.Account == "" {
		setting := "BOT_BUILD_SERVICE_ACCOUNT, or build_account in the policy,"
		if want.Fork {
			setting = "fork_build_account in the policy"
		}
		return &fault.Error{Kind: fault.Refused, Cause: fault.NoBuilds, Message: setting + " is not set"}
	}
	// A source from a record of format 1 has another layout. Only a build that was
	// already started can use that source.
	resource, _ := b.resources()
	tracked := b.Lookup(resource)
	started := tracked != nil && tracked.Phase == ledger.Present
	if build.Attempt == b.Attempt().Seq && (build.Method != "" || started) {
		return nil
	}
	found, err := b.GitHub.BuildContext(ctx, *b.At, want.Build.Source)
	if err != nil {
		return fromGitHub(err, b.in.LastingDelay)
	}
	recipe := want.Build.Source.Build
	recipe.Dockerfile = found.Dockerfile
	method := found.method(recipe)
	inputs := fmt.Sprintf("%s %s %s %s", want.Spec.Image, found.Fingerprint, method, describeRecipe(recipe))
	if want.Fork {
		inputs += want.Commit
	}
	if key := spec.Fingerprint(inputs); key != build.Key {
		*build = ledger.Build{Recipe: build.Recipe, Key: key, Dockerfile: found.Dockerfile, Method: method}
	}
	if err := b.findEarlierImage(ctx); err != nil {
		return err
	}
	build.Attempt = b.Attempt().Seq
	return nil
}

// findEarlierImage asks the registry for the image of the same inputs. It also
// checks a digest that is known, since that image may have been cleaned up.
func (b builder) findEarlierImage(ctx context.Context) error {
	build := b.state.Build
	// Any fork's build can move a tag of the forks' repository. So a fork uses only
	// the digest that its own build reports.
	if build.Ref.Name != "" || build.Digest == "" && b.want.Fork {
		return nil
	}
	reference := b.want.Spec.Image + ":" + build.Key
	if build.Digest != "" {
		reference = spec.Pin(reference, build.Digest)
	}
	digest, err := b.Registry.Digest(ctx, reference)
	if fault.Ignore(err, fault.NotFound, fault.Refused) != nil {
		return err
	}
	if build.Digest = digest; digest != "" {
		b.Track(b.want.Build.Package).Phase = ledger.Present
	}
	return nil
}

// fromGitHub keeps trouble with GitHub from being reported as the author's or as
// Google's. A new token can be refused for some seconds, so a refusal counts only
// once it has lasted.
func fromGitHub(err error, lasting bool) error {
	switch cause := fault.Of(err); {
	case cause.Cause == fault.BadSource:
		return err
	case cause.Kind == fault.Refused && lasting:
		return &fault.Error{Kind: fault.Refused, Cause: fault.GitHubRefuses, Message: cause.Message}
	default:
		return &fault.Error{Kind: fault.Throttled, Cause: fault.GitHubDown, Message: cause.Message, RetryAt: cause.RetryAt}
	}
}
