package report_test

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// fromDockerfile makes the first service build from a Dockerfile. The image does not exist yet.
func fromDockerfile(p *ledger.Preview) {
	s := &p.Services[0]
	s.Image = ledger.Image{
		Reference: "us-central1-docker.pkg.dev/acme-previews/previewbot-builds-builder/m1-app271828-repo42-pr69/backend",
	}
	s.Build = ledger.Build{Recipe: "1", Key: "2", Dockerfile: "Dockerfile"}
}

func buildFailed(step, message string) edit {
	return func(p *ledger.Preview) {
		fromDockerfile(p)
		in(ledger.Failed)(p)
		p.Services[0].Failure = &ledger.Failure{
			Cause: fault.BuildFailed, Message: message, Build: "5b1e7c0a-93d4-4f6e-8a27-c1d0f3b6e942", Step: step,
		}
	}
}

// buildRefused is a failure before any build was started.
func buildRefused(cause fault.Cause, message string) edit {
	return func(p *ledger.Preview) {
		fromDockerfile(p)
		in(ledger.Failed)(p)
		p.Services[0].Build = ledger.Build{Recipe: "1"}
		p.Services[0].Failure = &ledger.Failure{Cause: cause, Message: message}
	}
}

func builds() testCases {
	broken := buildFailed("docker build",
		`Build step failure: build step 0 "gcr.io/cloud-builders/docker" failed: step exited with non-zero status: 1`)
	log := logged("#8 [4/5] RUN go build -o /server .", "#8 3.214 ./main.go:41:9: undefined: Checkout",
		`ERROR: failed to solve: process "/bin/sh -c go build -o /server ." did not complete successfully: exit code: 1`)
	buildpacks := []edit{
		buildFailed("buildpacks",
			`Build step failure: build step 0 "gcr.io/k8s-skaffold/pack" failed: step exited with non-zero status: 1`),
		first(func(s *ledger.Service) { s.Build.Dockerfile = "" }), logged("ERROR: No buildpack groups passed detection."),
	}
	return testCases{
		"running":            {fromDockerfile, in(ledger.Building)},
		"running-again":      {fromDockerfile, in(ledger.Building), servingEarlier},
		"running-one-of-two": {second, fromDockerfile, in(ledger.Building)},
		"queued":             {fromDockerfile, in(ledger.Queued)},
		"ready-buildpacks": {first(func(s *ledger.Service) { s.Build.Method = ledger.WithBuildpacks }),
			func(p *ledger.Preview) {
				p.Attempt.Timing = ledger.Timing{
					Source: 400 * time.Millisecond, Queue: 3 * time.Second, Build: 65 * time.Second, Hooks: 8 * time.Second,
					Rollout: 11600 * time.Millisecond,
				}
			}},
		"failed-elsewhere":  {broken, first(func(s *ledger.Service) { s.Failure.BuildRegion = "europe-west1" })},
		"region":            {buildRefused(fault.BuildRegion, "due to quota restrictions, cannot run builds in this region")},
		"secret-missing":    {buildRefused(fault.SecretMissing, "Secret [preview-npm-token] not found or has no versions.")},
		"secret-denied":     {buildRefused(fault.SecretDenied, "Permission 'secretmanager.versions.access' denied.")},
		"failed":            {broken},
		"failed-with-logs":  {broken, servingEarlier, log},
		"failed-logs-due":   {broken, logged()},
		"failed-one-of-two": {second, broken, log},
		"failed-buildpacks": buildpacks,
		"failed-fork":       {fork, broken},
		"failed-static":     {broken, first(func(s *ledger.Service) { s.Build.Method = ledger.AsStaticSite })},
		"ready-static": {first(func(s *ledger.Service) {
			s.Build.Method = ledger.AsStaticSite
			s.SidecarBuilds = []ledger.SidecarBuild{{Name: "api", Build: ledger.Build{Method: ledger.WithBuildpacks}}}
		})},
		"failed-sidecar": {broken, first(func(s *ledger.Service) {
			s.Image.Digest, s.Failure.Sidecar = "sha256:1", "proxy"
			s.SidecarBuilds = []ledger.SidecarBuild{{Name: "proxy", Build: ledger.Build{Method: ledger.ByAddingFiles}}}
		})},
		"timeout":   {buildFailed("docker build", "The build took over 30 minutes."), logged("#9 [5/5] RUN npm ci")},
		"cancelled": {buildFailed("", "The build was cancelled.")},
		"given-up":  {buildFailed("", "The build ended with the status INTERNAL_ERROR."), logged()},
		"bad-source": {
			buildRefused(fault.BadSource,
				`the build's context "api" is not a folder in this commit (a link or a submodule does not count)`),
		},
		"too-large": {
			buildRefused(fault.BadSource, "the repository is too large to build: the limit is 500 MiB compressed"),
		},
		"github-refuses": {buildRefused(fault.GitHubRefuses, "403 Resource not accessible by integration")},
		"not-set-up": {
			buildRefused(fault.NoBuilds, "BOT_BUILD_SERVICE_ACCOUNT, or build_account in the policy, is not set"),
		},
		"not-set-up-fork": {fork, buildRefused(fault.NoBuilds, "fork_build_account in the policy is not set")},
		"invalid": {
			buildRefused(fault.InvalidSpec, "invalid build: invalid .steps field: build step 0 arg 4 too long (max: 10000)"),
		},
		"image-missing": {fromDockerfile, failed(fault.ImageMissing,
			"Image 'us-central1-docker.pkg.dev/acme-previews/previewbot-builds-builder/backend@sha256:1' not found."),
			first(func(s *ledger.Service) { s.Image.Digest = "sha256:1" })},
		"sidecar-missing": {fromDockerfile, failed(fault.ImageMissing, "MANIFEST_UNKNOWN"), first(func(s *ledger.Service) {
			s.Image.Digest, s.Sidecars = "sha256:1", []ledger.Image{{Reference: "us-docker.pkg.dev/acme/shop/proxy:v2"}}
		})},
		"image-unreadable": {fromDockerfile, failed(fault.ImageUnreadable, "Google Cloud Run Service Agent must have "+
			"permission to read the image."),
			first(func(s *ledger.Service) { s.Image.Digest = "sha256:1" })},
	}
}

// withHooks makes the hooks use the first service's image. No service is deployed until the hooks have
// run.
func withHooks(p *ledger.Preview) {
	p.State, p.Services[0].Profile.RunsHooks = ledger.Deploying, true
	for i := range p.Services {
		s := &p.Services[i]
		s.State, s.Accepted, s.Serving, s.Revision = ledger.Deploying, false, "", ""
	}
}

func running(hook spec.Hook) edit { return func(p *ledger.Preview) { p.Hooks.Running = hook } }

func hookFailure(hook spec.Hook, cause fault.Cause, message string, logs []string) *ledger.Failure {
	failure := &ledger.Failure{
		Cause:   cause,
		Message: message,
		Logs:    logs,
		Hook:    hook,
		Job:     spec.Ref{Project: "acme-previews", Region: "us-central1", Name: "hooks-gh-69"},
	}
	if cause == fault.HookFailed {
		failure.Execution = "hooks-gh-69-7c1f09ab"
	}
	return failure
}

func hookFailed(hook spec.Hook, cause fault.Cause, message string, logs ...string) edit {
	return func(p *ledger.Preview) {
		withHooks(p)
		p.State, p.Options.Logs = ledger.Failed, len(logs) > 0
		p.Hooks.Failure, p.Hooks.FailedIn = hookFailure(hook, cause, message, logs), p.Attempt.Seq
	}
}

func givenUp(cause fault.Cause, message string, logs ...string) edit {
	return func(p *ledger.Preview) {
		p.Options.Logs, p.Hooks.Left = len(logs) > 0, hookFailure(spec.Teardown, cause, message, logs)
	}
}

func hooks() testCases {
	const (
		exited = "Task hooks-gh-69-7c1f09ab-task0 failed with exit code: 1 and message: The container exited with an error."
		denied = "Permission denied on secret: projects/314159265358/secrets/preview-admin/versions/latest for Revision " +
			"service account " + account + "."
	)
	closed := because(ledger.Removed, ledger.Closed)
	return testCases{
		"setup-running":   {withHooks, running(spec.Setup)},
		"migrate-running": {second, withHooks, servingEarlier, running(spec.Migrate)},
		"setup-failed":    {hookFailed(spec.Setup, fault.HookFailed, exited)},
		"migrate-failed": {second, hookFailed(spec.Migrate, fault.HookFailed, exited, "applying 0042_totals",
			`ERROR: column "total" does not exist`),
			servingEarlier},
		"secret-denied": {hookFailed(spec.Setup, fault.SecretDenied, denied)},
		"image-missing": {
			hookFailed(spec.Migrate, fault.ImageMissing, "Image 'us-docker.pkg.dev/acme/shop/backend@sha256:1' not found."),
		},
		"invalid-spec": {
			hookFailed(spec.Migrate, fault.InvalidSpec,
				"Total memory < 512 Mi is not supported with gen2 execution environment."),
		},
		"permission": {
			hookFailed(spec.Setup, fault.Permission, "Permission 'run.jobs.create' denied on resource."),
		},
		"unknown":           {hookFailed(spec.Migrate, fault.Unknown, "Cloud Run gave no reason.")},
		"build-failed":      {second, withHooks, buildFailed("docker build", "Build step failure.")},
		"teardown-running":  {because(ledger.Waiting, ledger.Closed), running(spec.Teardown)},
		"teardown-given-up": {ownNothing, closed, givenUp(fault.HookFailed, exited)},
		"teardown-given-up-with-logs": {
			ownNothing,
			closed,
			givenUp(fault.HookFailed, exited, `ERROR: database "app_r42_pr69" is being accessed by other users`),
		},
		"teardown-refused": {
			ownNothing, because(ledger.Removed, ledger.Stopped), givenUp(fault.SecretDenied, denied),
		},
	}
}
