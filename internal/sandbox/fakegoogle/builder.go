package fakegoogle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/api/cloudbuild/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// BuildResult is the result of a build. The zero value is a success that pushes a working image.
type BuildResult struct {
	// Status is any of Cloud Build's end states. Empty means SUCCESS.
	Status string
	Logs   []string
	Image  Image
}

// OnBuild makes later builds call run instead of Build.Result. run may block until ctx ends.
// Cancelling the build ends ctx.
func (s *Server) OnBuild(run func(ctx context.Context, b Build) BuildResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.onBuild = run
}

// LimitBuilds sets how many builds run at once. The others wait as QUEUED.
// Zero means no limit.
func (s *Server) LimitBuilds(atOnce int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.buildsAtOnce = atOnce
	s.startQueuedBuilds()
}

// Result simulates the build's Dockerfile, if there is one. `RUN echo TEXT` logs the text,
// `RUN false` fails the build, and every other line does nothing.
func (b Build) Result() (result BuildResult) {
	dockerfile, found := b.Dockerfile()
	if files := b.Flags("--file"); len(files) > 0 && !found {
		line := "failed to read dockerfile: open " + files[0] + ": no such file or directory"
		return BuildResult{Status: "FAILURE", Logs: []string{line}}
	}
	for line := range strings.Lines(dockerfile) {
		line = strings.TrimSpace(line)
		if text, ok := strings.CutPrefix(line, "RUN echo "); ok {
			result.Logs = append(result.Logs, text)
		}
		if line == "RUN false" {
			const failed = `process "/bin/sh -c false" did not complete successfully: exit code: 1`
			return BuildResult{Status: "FAILURE", Logs: append(result.Logs, failed)}
		}
	}
	return result
}

// startQueuedBuilds starts queued builds, oldest first, up to the limit on concurrent builds.
func (s *Server) startQueuedBuilds() {
	working := 0
	for _, b := range s.work.builds {
		if b.state.Status == "WORKING" {
			working++
		}
	}
	for _, b := range s.work.builds {
		full := s.work.buildsAtOnce > 0 && working >= s.work.buildsAtOnce
		if full || s.lifetime.Err() != nil {
			return
		}
		if b.state.Status == "QUEUED" {
			working++
			s.startBuild(b)
		}
	}
}

func (s *Server) startBuild(b *build) {
	b.state.Status, b.state.StartTime = "WORKING", s.buildTime()
	ctx, stop := context.WithCancel(s.lifetime)
	b.stop = stop
	step, err := s.resolveSecrets(b)
	given := b.Build
	s.running.Go(func() {
		var result BuildResult
		if err == nil {
			result = b.run(ctx, given)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case b.state.Status != "WORKING":
		case err != nil:
			s.failStep(b, step, err.Error())
		default:
			s.endBuild(b, result)
		}
	})
}

// resolveSecrets adds each step's secrets to its variables. If the build's
// account cannot read a secret, it returns the index of the step that needs it.
func (s *Server) resolveSecrets(b *build) (failed int, _ error) {
	versions := map[string]string{}
	for _, secret := range b.state.AvailableSecrets.SecretManager {
		versions[secret.Env] = secret.VersionName
	}
	steps := slices.Clone(b.Steps)
	for i, step := range b.state.Steps {
		for _, variable := range step.SecretEnv {
			value, err := s.accessSecretAs(b.Account, versions[variable])
			if err != nil {
				return i, fmt.Errorf("failed to access secret version for secret %s: %w", versions[variable], err)
			}
			steps[i].Env = slices.Concat(steps[i].Env, []string{variable + "=" + value})
		}
	}
	b.Steps = steps
	return 0, nil
}

func (s *Server) accessSecretAs(account, versionName string) (string, error) {
	parts := secretVersionName.FindStringSubmatch(versionName)
	id, version := parts[1], parts[2]
	if s.secrets[id] != nil && !s.canRead(id, account) {
		return "", status.Errorf(codes.PermissionDenied,
			"Permission 'secretmanager.versions.access' denied for resource '%s' (or it may not exist).", versionName)
	}
	got, err := s.accessSecret(request{id: id, child: version})
	return string(got.GetPayload().GetData()), err
}

func (s *Server) logBuild(b *build, line string) {
	s.logWork("build", "cloudbuild", map[string]string{"build_id": b.ID}, nil, line)
}

func (s *Server) logStep(b *build, line string) {
	last := len(b.Steps) - 1
	s.logBuild(b, fmt.Sprintf("Step #%d - %q: %s", last, b.Steps[last].ID, line))
}

func (s *Server) endBuild(b *build, result BuildResult) {
	for _, line := range result.Logs {
		s.logStep(b, line)
	}
	last, ending := len(b.Steps)-1, cmp.Or(result.Status, "SUCCESS")
	if ending == "FAILURE" {
		s.failStep(b, last, "step exited with non-zero status: 1")
		return
	}
	markSteps(b, last, ending)
	if ending == "SUCCESS" {
		if b.state.FailureInfo = s.pushBuilt(b, result.Image); b.state.FailureInfo != nil {
			ending = "FAILURE"
		}
	}
	s.finishBuild(b, ending)
}

func (s *Server) failStep(b *build, index int, reason string) {
	markSteps(b, index, "FAILURE")
	detail := fmt.Sprintf("build step %d %q failed: %s", index, b.Steps[index].Name, reason)
	s.logBuild(b, "ERROR")
	s.logBuild(b, "ERROR: "+detail)
	b.state.FailureInfo = &cloudbuild.FailureInfo{Type: "USER_BUILD_STEP", Detail: "Build step failure: " + detail}
	s.finishBuild(b, "FAILURE")
}

// markSteps gives one step a status, and marks the earlier steps as done.
func markSteps(b *build, index int, ending string) {
	for _, step := range b.state.Steps[:index] {
		step.Status = "SUCCESS"
	}
	b.state.Steps[index].Status = ending
}

func (s *Server) finishBuild(b *build, ending string) {
	b.state.Status, b.state.FinishTime = ending, s.buildTime()
	if b.stop != nil {
		b.stop()
	}
	s.startQueuedBuilds()
}

// outputs returns where the last step writes its image: to a registry, or to the worker's Docker daemon.
func (b Build) outputs() (pushed, loaded []string) {
	args := b.lastArgs()
	names := b.Flags("--tag")
	if len(names) == 0 && len(args) > 1 {
		names = args[1:2] // pack build IMAGE
	}
	switch {
	case slices.Contains(args, "--push"), slices.Contains(args, "--publish"):
		return names, nil
	case slices.Contains(args, "buildx") && !slices.Contains(args, "--load"):
		return nil, nil
	default:
		return nil, names
	}
}

// cachesWritten returns the images in which the last step stores its cache.
func (b Build) cachesWritten() []string {
	caches := b.Flags("--cache-image")
	for _, export := range b.Flags("--cache-to") {
		for field := range strings.SplitSeq(export, ",") {
			if ref, ok := strings.CutPrefix(field, "ref="); ok {
				caches = append(caches, ref)
			}
		}
	}
	return caches
}

// pushBuilt stores what the last step pushes, and then the images that the
// build lists. Only the listed images are in the build's results.
func (s *Server) pushBuilt(b *build, image Image) *cloudbuild.FailureInfo {
	pushed, loaded := b.outputs()
	stored := newImage(b.ID, image)
	stored.source = b.Source
	for _, ref := range b.state.Images {
		if !slices.Contains(loaded, ref) {
			detail := "failed to find one or more images after execution of build steps: " + ref
			return &cloudbuild.FailureInfo{Type: "PUSH_IMAGE_NOT_FOUND", Detail: detail}
		}
	}
	for _, ref := range slices.Concat(pushed, b.state.Images) {
		tag, allowed := s.writableTag(b.Account, ref)
		if !allowed {
			return &cloudbuild.FailureInfo{Type: "PUSH_NOT_AUTHORIZED", Detail: "denied: " + ref}
		}
		s.storeImage(tag, stored)
		b.Image = cmp.Or(b.Image, tag.Context().Name()+"@"+stored.digest)
	}
	for _, ref := range b.cachesWritten() {
		if tag, allowed := s.writableTag(b.Account, ref); allowed {
			s.storeImage(tag, newImage(b.ID+" cache", Image{}))
		}
	}
	b.state.Results = new(cloudbuild.Results)
	for _, ref := range b.state.Images {
		b.state.Results.Images = append(b.state.Results.Images, &cloudbuild.BuiltImage{Name: ref, Digest: stored.digest})
	}
	return nil
}

// writableTag parses a reference, and reports whether it is in the account's
// own repository.
func (s *Server) writableTag(account, ref string) (name.Tag, bool) {
	tag, err := name.NewTag(ref)
	own := fmt.Sprintf("%s-docker.pkg.dev/%s/%s/", s.project.Region, s.project.ID, s.work.buildEnvs[account].repository)
	return tag, err == nil && strings.HasPrefix(ref, own)
}
