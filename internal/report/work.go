package report

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// What is said of builds and hooks.

// unbuilt reports whether a service is built from source, and has no image yet.
func unbuilt(service *ledger.Service) bool {
	return service.Build.Recipe != "" && service.Image.Digest == ""
}

// buildDiagnosis explains a failure of a build, or of the image that it made.
func buildDiagnosis(service *ledger.Service) (_ diagnosis, ok bool) {
	// Where no build was started, the console has nothing to show.
	switch failure := service.Failure; {
	case failure.Cause == fault.BuildFailed:
		return failedBuild(service), true
	case failure.Cause == fault.BadSource:
		return diagnosis{what: "cannot be built from this commit", who: byPush,
			fix: "Change the files or the `build` setting that the reason points at, or have CI build it and name that `image` instead."}, true
	case failure.Cause == fault.GitHubRefuses:
		return diagnosis{what: "cannot be built, because GitHub refuses Previewbot its source", who: inAppSettings,
			fix: "The App needs to read the repository's contents. `bot doctor` names what it lacks."}, true
	case failure.Cause == fault.NoBuilds:
		return diagnosis{what: "cannot be built, because builds are not set up",
			fix: "Until they are, a service needs an `image` that CI pushes, in place of `build`.",
			who: "**The operator can fix this**, and `bot doctor` says how. Then comment `/preview redeploy`."}, true
	case failure.Cause == fault.BuildRegion:
		return diagnosis{what: "cannot be built, because Cloud Build does not let this project build in its region",
			fix: "Nothing is wrong with this pull request. Some projects may build in only six regions, such as `us-central1` and `europe-west1`.",
			who: "**The operator can fix this** by setting `BOT_BUILD_REGION`. Then comment `/preview redeploy`."}, true
	case failure.Cause == fault.SecretMissing && unbuilt(service):
		return diagnosis{what: "cannot be built, because a build secret does not exist", who: byEither,
			fix: "Check the names and versions under `build.secrets`."}, true
	case failure.Cause == fault.SecretDenied && unbuilt(service):
		return diagnosis{what: "cannot be built, because the build may not read a secret", who: byOperator,
			fix: "The build's account needs `roles/secretmanager.secretAccessor` on each secret under `build.secrets`."}, true
	case failure.Cause == fault.InvalidSpec && unbuilt(service):
		return diagnosis{what: "cannot be built, because Google Cloud refuses the build", who: byEither,
			fix: "If the reason points at a setting under `build`, change it."}, true
	case service.Build.Recipe != "" && (len(service.Sidecars) == 0 || strings.Contains(failure.Message, service.Image.Reference)):
		return lostImage(failure.Cause)
	default:
		return diagnosis{}, false
	}
}

func failedBuild(service *ledger.Service) diagnosis {
	region := cmp.Or(service.Failure.BuildRegion, service.Ref.Region)
	d := diagnosis{
		what: "did not build", label: "the build", page: "cloud-build/builds;region=" + region + "/" + url.PathEscape(service.Failure.Build),
		fix: "No step of the build failed: it was cut short, or Cloud Build itself had trouble.",
		who: "Comment `/preview redeploy` to build it again, and tell the operator if it fails the same way.",
	}
	if step := service.Failure.Step; step != "" {
		d.fix, d.who = "The build failed in its step "+code(step)+".", byPush+" `/preview redeploy` builds the same commit again."
		if service.Build.Dockerfile == "" {
			d.fix += " Its context has no Dockerfile, so buildpacks were used."
		}
	}
	return d
}

// explainBuilds says which builds wait for a machine, and which use buildpacks.
// The diagnosis of a failed build says the latter by itself.
func explainBuilds(p *ledger.Preview) string {
	var queued, withBuildpacks, paragraphs []string
	for i := range p.Services {
		service := &p.Services[i]
		if !current(p, service) {
			continue
		}
		if service.State == ledger.Queued {
			queued = append(queued, "**"+service.Name+"**")
		}
		if service.Build.Method == ledger.WithBuildpacks && (service.Failure == nil || service.Failure.Step == "") {
			withBuildpacks = append(withBuildpacks, "**"+service.Name+"**")
		}
	}
	if len(queued) > 0 {
		paragraphs = append(paragraphs, "Cloud Build has not started on "+list(queued, "and")+" yet. "+
			"A small project runs only two builds at a time.")
	}
	if len(withBuildpacks) > 0 {
		paragraphs = append(paragraphs, "Built with buildpacks, because the context has no Dockerfile: "+
			list(withBuildpacks, "and")+".")
	}
	return strings.Join(paragraphs, "\n\n")
}

// lostImage explains trouble with an image that Previewbot has built or found,
// so that neither `image` nor CI is at fault.
func lostImage(cause fault.Cause) (_ diagnosis, ok bool) {
	switch cause {
	case fault.ImageMissing:
		return diagnosis{"has lost its image", "The image was in the registry, and is gone. A clean-up policy may have deleted it.",
			"Comment `/preview redeploy`, and tell the operator if it happens again.", "artifacts", "the project's images"}, true
	case fault.ImageUnreadable:
		return diagnosis{"has an image that cannot be read", "The Cloud Run service agent needs `roles/artifactregistry.reader` on the image's repository.",
			byOperator, "artifacts", "the project's images"}, true
	default:
		return diagnosis{}, false
	}
}

// heldBack reports whether a hook has failed, or lacks its image for good, so
// that services which have theirs are not being deployed.
func heldBack(p *ledger.Preview) bool {
	imageless := func(s ledger.Service) bool { return s.Failure != nil && s.Awaited() != nil && s.Profile.RunsHooks }
	return p.HookFailure() != nil || slices.ContainsFunc(p.Services, imageless)
}

func jobPage(job spec.Ref) string {
	return "run/jobs/details/" + job.Region + "/" + job.Name + "/executions"
}

func hookDiagnosis(p *ledger.Preview, failure *ledger.Failure) diagnosis {
	if failure.Cause == fault.HookFailed {
		return diagnosis{"did not succeed", "Its command failed or ran out of time.", byPush + " `/preview redeploy` runs the hook again.",
			jobPage(failure.Job), "its executions"}
	}
	// It never ran, for a cause that could stop a service too.
	d, ok := lostImage(failure.Cause)
	if !ok {
		d = diagnosisOf(&ledger.Service{Ref: failure.Job, Failure: failure, Profile: hookProfile(p)})
	}
	d.what = strings.Replace(d.what, "be deployed", "be started", 1)
	if d.who == byAuthor {
		d.who = byPush
	}
	if strings.HasPrefix(d.page, servicePage(failure.Job)) {
		d.page, d.label = jobPage(failure.Job), "its executions"
	}
	return d
}

// explainHooks says what the services are waiting for, or are held back by.
func (b *page) explainHooks(p *ledger.Preview) {
	failure, commit := p.HookFailure(), short(p.Attempt.Commit)
	undeployed := slices.ContainsFunc(p.Services, func(s ledger.Service) bool {
		return current(p, &s) && s.State == ledger.Deploying && s.Name != spec.GatewayRole
	})
	switch {
	case failure != nil:
		d := hookDiagnosis(p, failure)
		b.add("The `" + string(failure.Hook) + "` hook must succeed before " + commit + " is deployed. " + d.fix)
		b.evidence(p, failure, "Cloud Run's reason")
		b.wayForward(p, failure, d, failure.Job.Project)
	case undeployed && heldBack(p):
		b.add("The hooks need the image of a service that failed, and no service is deployed before they have run.")
	case undeployed && p.State == ledger.Deploying && p.Hooks.Running != "":
		b.add(commit + " is deployed after the `" + string(p.Hooks.Running) + "` hook.")
	}
}

func hookProfile(p *ledger.Preview) ledger.Profile {
	if i := slices.IndexFunc(p.Services, func(s ledger.Service) bool { return s.Profile.RunsHooks }); i >= 0 {
		return p.Services[i].Profile
	}
	return ledger.Profile{}
}

func (b *page) explainLeftovers(p *ledger.Preview) {
	if !p.Verdict.Reason.Removes() {
		return
	}
	if p.Hooks.Running != "" && p.Owns() {
		b.add("The `" + string(p.Hooks.Running) + "` hook is running.")
	}
	if left := p.Hooks.Left; left != nil {
		destroy := code(fmt.Sprintf("bot destroy '%s#%d'", p.Pull.Repository, p.Pull.Number))
		next := "The operator can remove that by hand, and then clear this notice with " + destroy + "."
		if HasLogs(left) {
			next += " Cloud Logging has the hook's output, under the job " + code(left.Job.Name) + "."
		}
		b.add("⚠️ **The `teardown` hook kept failing, so what it was to remove, such as a database, may be left.** " + next)
		b.evidence(p, left, "Cloud Run's reason")
	}
}
