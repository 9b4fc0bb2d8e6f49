package report

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// awaitsBuild reports whether a failed service lacks an image that is built from source.
func awaitsBuild(service *ledger.Service) bool {
	return service.Build.Recipe != "" && service.Image.Digest == "" || service.Failure.Sidecar != ""
}

// awaitsUpload reports whether a service that is building has no build with a source.
func awaitsUpload(service *ledger.Service) bool {
	hasSource := func(sidecar ledger.SidecarBuild) bool { return sidecar.SourceGeneration != 0 }
	return service.Build.SourceGeneration == 0 && !slices.ContainsFunc(service.SidecarBuilds, hasSource)
}

// failedMethod returns how the image that a service's failure is about was to be built.
func failedMethod(service *ledger.Service) ledger.BuildMethod {
	build := service.Build
	if service.Failure.Sidecar != "" {
		build = service.BuildOf(service.Failure.Sidecar)
	}
	if build.Method == "" && build.Dockerfile == "" {
		return ledger.WithBuildpacks // A record of format 1 has no method.
	}
	return build.Method
}

// buildDiagnosis explains a failure of a build, or of the image that it made.
func buildDiagnosis(service *ledger.Service) (diagnosis, bool) {
	d, ok := anyBuildDiagnosis(service)
	if sidecar := service.Failure.Sidecar; ok && sidecar != "" {
		d.what = "has a sidecar, " + codeSpan(sidecar) + ", that " + d.what
	}
	return d, ok
}

func anyBuildDiagnosis(service *ledger.Service) (_ diagnosis, ok bool) {
	failure := service.Failure
	aboutMainImage := len(service.Sidecars) == 0 || strings.Contains(failure.Message, service.Image.Reference)
	aboutBuiltSidecar := len(service.SidecarBuilds) > 0 && strings.Contains(failure.Message, spec.BuildRepositoryPrefix)
	// Most cases have no link to Google's console, because no build was started.
	switch {
	case failure.Cause == fault.BuildFailed:
		return failedBuild(service), true
	case failure.Cause == fault.BadSource:
		return diagnosis{
			what: "cannot be built from this commit",
			fix: "Change the files or the `build` setting that the reason points at, " +
				"or have CI build it and name that `image` instead.",
			who: byPush,
		}, true
	case failure.Cause == fault.GitHubRefuses:
		return diagnosis{
			what: "cannot be built, because GitHub refuses Previewbot its source",
			fix:  "The App needs to read the repository's contents. `bot doctor` names what it lacks.",
			who:  inAppSettings,
		}, true
	case failure.Cause == fault.NoBuilds:
		return diagnosis{
			what: "cannot be built, because builds are not set up",
			fix:  "Until they are, a service needs an `image` that CI pushes, in place of `build`.",
			who:  "**The operator can fix this**, and `bot doctor` says how. Then comment `/preview redeploy`.",
		}, true
	case failure.Cause == fault.BuildRegion:
		return diagnosis{
			what: "cannot be built, because Cloud Build does not let this project build in its region",
			fix: "Nothing is wrong with this pull request. " +
				"Some projects may build in only six regions, such as `us-central1` and `europe-west1`.",
			who: "**The operator can fix this** by setting `BOT_BUILD_REGION`. Then comment `/preview redeploy`.",
		}, true
	case failure.Cause == fault.SecretMissing && awaitsBuild(service):
		return diagnosis{
			what: "cannot be built, because a build secret does not exist",
			fix:  "Check the names and versions under `build.secrets`.",
			who:  byEither,
		}, true
	case failure.Cause == fault.SecretDenied && awaitsBuild(service):
		return diagnosis{
			what: "cannot be built, because the build may not read a secret",
			fix:  "The build's account needs `roles/secretmanager.secretAccessor` on each secret under `build.secrets`.",
			who:  byOperator,
		}, true
	case failure.Cause == fault.InvalidSpec && awaitsBuild(service):
		return diagnosis{
			what: "cannot be built, because Google Cloud refuses the build",
			fix:  "If the reason points at a setting under `build`, change it.",
			who:  byEither,
		}, true
	case service.Build.Recipe != "" && aboutMainImage, aboutBuiltSidecar:
		return builtImageDiagnosis(failure.Cause)
	default:
		return diagnosis{}, false
	}
}

func failedBuild(service *ledger.Service) diagnosis {
	region := cmp.Or(service.Failure.BuildRegion, service.Ref.Region)
	d := diagnosis{
		what:  "did not build",
		fix:   "No step of the build failed: it was cut short, or Cloud Build itself had trouble.",
		who:   "Comment `/preview redeploy` to build it again, and tell the operator if it fails the same way.",
		page:  "cloud-build/builds;region=" + region + "/" + url.PathEscape(service.Failure.Build),
		label: "the build",
	}
	if step := service.Failure.Step; step != "" {
		d.fix = "The build failed in its step " + codeSpan(step) + "."
		d.who = byPush + " `/preview redeploy` builds the same commit again."
		d.fix += map[ledger.BuildMethod]string{
			ledger.WithBuildpacks: " Its context has no Dockerfile, so buildpacks were used.",
			ledger.AsStaticSite:   " It was built as a static site: check `command` and `output` under `static`.",
			ledger.ByAddingFiles:  " The build only adds `files` to `image`: check that the image exists, and the paths.",
		}[failedMethod(service)]
	}
	return d
}

// explainBuilds says which builds are waiting for a machine, and which have no Dockerfile. It skips a
// service with a failed step, because that step's diagnosis already says how the image was built.
func explainBuilds(p *ledger.Preview) string {
	var queued, paragraphs []string
	built := map[ledger.BuildMethod][]string{}
	for i := range p.Services {
		service := &p.Services[i]
		if !isCurrent(p, service) {
			continue
		}
		if service.State == ledger.Queued {
			queued = append(queued, "**"+service.Name+"**")
		}
		if service.Failure != nil && service.Failure.Step != "" {
			continue
		}
		built[service.Build.Method] = append(built[service.Build.Method], "**"+service.Name+"**")
		for _, sidecar := range service.SidecarBuilds {
			name := "the sidecar " + codeSpan(sidecar.Name) + " of **" + service.Name + "**"
			built[sidecar.Method] = append(built[sidecar.Method], name)
		}
	}
	if len(queued) > 0 {
		paragraphs = append(paragraphs, "Cloud Build has not started on "+joinWords(queued, "and")+" yet. "+
			"A small project runs only two builds at a time.")
	}
	if sites := built[ledger.AsStaticSite]; len(sites) > 0 {
		paragraphs = append(paragraphs, "Built as a static site: "+joinWords(sites, "and")+".")
	}
	if withBuildpacks := built[ledger.WithBuildpacks]; len(withBuildpacks) > 0 {
		paragraphs = append(paragraphs, "Built with buildpacks, because the context has no Dockerfile: "+
			joinWords(withBuildpacks, "and")+".")
	}
	return strings.Join(paragraphs, "\n\n")
}

// builtImageDiagnosis explains a problem with an image that Previewbot has already built or found.
// Neither the `image` setting nor CI can be the cause.
func builtImageDiagnosis(cause fault.Cause) (_ diagnosis, ok bool) {
	switch cause {
	case fault.ImageMissing:
		return diagnosis{
			what:  "has lost its image",
			fix:   "The image was in the registry, and is gone. A clean-up policy may have deleted it.",
			who:   "Comment `/preview redeploy`, and tell the operator if it happens again.",
			page:  "artifacts",
			label: "the project's images",
		}, true
	case fault.ImageUnreadable:
		return diagnosis{
			what:  "has an image that cannot be read",
			fix:   "The Cloud Run service agent needs `roles/artifactregistry.reader` on the image's repository.",
			who:   byOperator,
			page:  "artifacts",
			label: "the project's images",
		}, true
	default:
		return diagnosis{}, false
	}
}
