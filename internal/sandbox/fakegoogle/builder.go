package fakegoogle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/api/cloudbuild/v1"
)

// BuildResult is how a build ends. The zero value pushes an image that starts.
type BuildResult struct {
	// Status is any of Cloud Build's end states. Empty means SUCCESS.
	Status string
	Logs   []string
	Image  Image
}

// OnBuild sets what the builds that start from now on do, in place of
// Build.Result. run may block until ctx ends, which a cancellation brings about.
func (s *Server) OnBuild(run func(ctx context.Context, b Build) BuildResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.onBuild = run
}

// Result reads the Dockerfile, if the build has one. `RUN echo TEXT` logs the
// text, `RUN false` fails the build, and every other line does nothing.
func (b Build) Result() (result BuildResult) {
	for _, file := range b.Flags("--file") {
		dockerfile, ok := b.Source[file]
		if !ok {
			return BuildResult{Status: "FAILURE", Logs: []string{"failed to read dockerfile: open " + file + ": no such file or directory"}}
		}
		for line := range strings.Lines(dockerfile) {
			line = strings.TrimSpace(line)
			if text, ok := strings.CutPrefix(line, "RUN echo "); ok {
				result.Logs = append(result.Logs, text)
			}
			if line == "RUN false" {
				return BuildResult{Status: "FAILURE", Logs: append(result.Logs, `process "/bin/sh -c false" did not complete successfully: exit code: 1`)}
			}
		}
	}
	return result
}

func (s *Server) endBuild(b *build, result BuildResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.state.Status != "WORKING" {
		return
	}
	step := b.state.Steps[0]
	for _, line := range result.Logs {
		s.logWork("build", "cloudbuild", map[string]string{"build_id": b.ID}, nil, fmt.Sprintf("Step #0 - %q: %s", step.Id, line))
	}
	b.state.Status = cmp.Or(result.Status, "SUCCESS")
	switch step.Status = b.state.Status; step.Status {
	case "FAILURE":
		b.state.FailureInfo = &cloudbuild.FailureInfo{
			Type: "USER_BUILD_STEP", Detail: fmt.Sprintf("Build step failure: build step 0 %q failed: step exited with non-zero status: 1", step.Name),
		}
	case "SUCCESS":
		if b.state.FailureInfo = s.pushBuilt(b, result.Image); b.state.FailureInfo != nil {
			b.state.Status = "FAILURE"
		}
	}
}

// pushBuilt stores one image under each name that the build lists. A step must
// have left it in the Docker daemon, and the account must own the repository.
func (s *Server) pushBuilt(b *build, image Image) *cloudbuild.FailureInfo {
	local := b.Flags("--tag")
	for _, step := range b.state.Steps {
		if !slices.Contains(step.Args, "--publish") {
			local = append(local, step.Args...)
		}
	}
	own := fmt.Sprintf("%s-docker.pkg.dev/%s/%s/", b.region, s.project.ID, s.work.workshops[b.Account].repository)
	stored := newImage(b.ID, image)
	stored.source = b.Source
	b.state.Results = new(cloudbuild.Results)
	for _, ref := range b.state.Images {
		tag, err := name.NewTag(ref)
		if err != nil || !slices.Contains(local, ref) {
			return &cloudbuild.FailureInfo{Type: "PUSH_IMAGE_NOT_FOUND", Detail: "failed to find one or more images after execution of build steps: " + ref}
		}
		if !strings.HasPrefix(ref, own) {
			return &cloudbuild.FailureInfo{Type: "PUSH_NOT_AUTHORIZED", Detail: "denied: " + ref}
		}
		s.storeImage(tag, stored)
		b.Image = cmp.Or(b.Image, tag.Context().Name()+"@"+stored.digest)
		b.state.Results.Images = append(b.state.Results.Images, &cloudbuild.BuiltImage{Name: ref, Digest: stored.digest})
	}
	return nil
}
