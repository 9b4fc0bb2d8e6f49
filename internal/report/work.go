package report

import (
	"net/url"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// What is said of builds and hooks.

func buildDiagnosis(service *ledger.Service) diagnosis {
	fix := "The build did not finish."
	if step := service.Failure.Step; step != "" {
		fix = "The build failed in its step " + code(step) + "."
	}
	if service.Build.Dockerfile == "" {
		fix += " Its context has no Dockerfile, so buildpacks were used."
	}
	return diagnosis{"did not build", fix, "**The author can fix this** with a push. `/preview redeploy` builds the same commit again.",
		"cloud-build/builds;region=" + service.Ref.Region + "/" + url.PathEscape(service.Failure.Build), "the build"}
}

// heldBack reports whether a hook has failed, or lacks its image for good, so
// that services which have theirs are not being deployed.
func heldBack(p *ledger.Preview) bool {
	imageless := func(s ledger.Service) bool { return s.Failure != nil && s.Awaited() != nil && s.Profile.RunsHooks }
	return p.HookFailure() != nil || slices.ContainsFunc(p.Services, imageless)
}

func jobPage(failure *ledger.Failure) string {
	return "run/jobs/details/" + failure.Job.Region + "/" + failure.Job.Name + "/executions"
}

func (b *page) diagnoseHook(p *ledger.Preview) {
	failure := p.HookFailure()
	if failure == nil {
		return
	}
	d := diagnosis{fix: "Its command failed or ran out of time.", page: jobPage(failure), label: "its executions",
		who: "**The author can fix this** with a push. `/preview redeploy` runs the hook again."}
	if failure.Cause != fault.HookFailed {
		// It never ran, for a cause that could stop a service too.
		d = diagnosisOf(&ledger.Service{Ref: failure.Job, Failure: failure, Image: ledger.Image{Reference: "the hook's image"}, Profile: hookProfile(p)})
		d.fix = "It " + d.what + ". " + d.fix
	}
	b.add("The `" + string(failure.Hook) + "` hook must succeed before " + short(p.Attempt.Commit) + " is deployed. " + d.fix)
	b.evidence(p, failure, "Cloud Run's reason")
	b.wayForward(p, failure, d, failure.Job.Project)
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
		b.add("⚠️ **The `teardown` hook kept failing, so what it was to remove, such as a database, may be left.** " +
			"The operator can remove that by hand, and then run `bot destroy` for this pull request to clear this notice.")
		b.evidence(p, left, "Cloud Run's reason")
	}
}
