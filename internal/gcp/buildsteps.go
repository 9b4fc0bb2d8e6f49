package gcp

import (
	"strconv"
	"strings"

	"google.golang.org/api/cloudbuild/v1"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	dockerStep = "gcr.io/cloud-builders/docker"
	packStep   = "gcr.io/k8s-skaffold/pack"
	builder    = "gcr.io/buildpacks/builder:latest"

	// buildTimeout is 30 minutes, from when a build leaves the queue.
	buildTimeout = "1800s"

	// The tags under which an image's layers are kept.
	dockerCacheTag = "cache-docker"
	packCacheTag   = "cache-buildpacks"
)

// appTag is on every build of an App.
func appTag(app int64) string { return "previewbot-app" + strconv.FormatInt(app, 10) }

// buildOf writes a build. No step has a shell, and an author's value is always
// the second half of --flag=value, so it cannot become a command or a flag.
func buildOf(r spec.BuildRequest) *cloudbuild.Build {
	bucket, object, _ := strings.Cut(r.Source.Name, "/")
	build := &cloudbuild.Build{
		Tags:           []string{r.Name, appTag(r.Marks.App)},
		ServiceAccount: accountName(r.Project, r.Account),
		Source:         &cloudbuild.Source{StorageSource: &cloudbuild.StorageSource{Bucket: bucket, Object: object, Generation: r.SourceGeneration}},
		Options:        &cloudbuild.BuildOptions{Logging: "CLOUD_LOGGING_ONLY"},
		Timeout:        buildTimeout,
		// Only an image that is listed here has its digest reported.
		Images: []string{r.Image + ":" + r.Tag},
	}
	if r.Dockerfile != "" {
		addDocker(build, r)
	} else {
		addBuildpacks(build, r)
	}
	for _, step := range build.Steps {
		for i, arg := range step.Args {
			// Cloud Build takes $NAME for a substitution.
			step.Args[i] = strings.ReplaceAll(arg, "$", "$$")
		}
	}
	return build
}

func addDocker(build *cloudbuild.Build, r spec.BuildRequest) {
	args := []string{"build", "--tag=" + build.Images[0], "--file=" + r.Dockerfile}
	if r.Target != "" {
		args = append(args, "--target="+r.Target)
	}
	for _, v := range r.Args {
		args = append(args, "--build-arg="+v.Name+"="+v.Value)
	}
	if r.SharedCache != "" {
		cache := r.Image + ":" + dockerCacheTag
		args = append(args, "--cache-from="+cache, "--tag="+cache, "--build-arg=BUILDKIT_INLINE_CACHE=1")
		build.Images = append(build.Images, cache)
	}
	build.Steps = []*cloudbuild.BuildStep{{Id: "docker build", Name: dockerStep, Env: []string{"DOCKER_BUILDKIT=1"}, Args: append(args, ".")}}
}

func addBuildpacks(build *cloudbuild.Build, r spec.BuildRequest) {
	pack := &cloudbuild.BuildStep{Id: "buildpacks", Name: packStep, Entrypoint: "pack", Args: []string{"build", build.Images[0], "--builder=" + builder}}
	for _, v := range r.Args {
		pack.Args = append(pack.Args, "--env="+v.Name+"="+v.Value)
	}
	build.Steps = []*cloudbuild.BuildStep{pack}
	if r.SharedCache != "" {
		// A cache image needs --publish, which bypasses the Docker daemon that
		// Cloud Build pushes from.
		pack.Args = append(pack.Args, "--cache-image="+r.Image+":"+packCacheTag, "--publish", "--network=cloudbuild")
		build.Steps = append(build.Steps, &cloudbuild.BuildStep{Id: "docker pull", Name: dockerStep, Args: []string{"pull", build.Images[0]}})
	}
}
