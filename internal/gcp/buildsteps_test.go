package gcp

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/api/cloudbuild/v1"

	"github.com/previewbot/previewbot/internal/spec"
)

func requestFor(build spec.Build) spec.BuildRequest {
	return spec.BuildRequest{Ref: spec.Ref{Project: "p"}, Build: build, Image: "own", Tag: "key", SharedCache: "shared"}
}

func TestTheStepsOfABuild(t *testing.T) {
	const create = "buildx create --name=previewbot --bootstrap --driver=docker-container " +
		"--driver-opt=image=moby/buildkit:v0.35.1 --driver-opt=network=cloudbuild"
	const buildx = "buildx build --builder=previewbot --file=dockerfile/Dockerfile --tag=own:key " +
		"--provenance=false --progress=plain --build-arg=A=$$B"
	const export = ",mode=max,ignore-error=true,compression-level=1"
	const config = "config default-builder gcr.io/buildpacks/builder:latest"
	const pack = "build own:key --path=context --network=cloudbuild --env=A=$$B"
	for name, test := range map[string]struct {
		dockerfile, cache string
		steps, images     []string
	}{
		"Dockerfile": {dockerfile: "../a/Containerfile", cache: "shared", steps: []string{create, buildx + " --push" +
			" --cache-from=type=registry,ref=own:cache --cache-to=type=registry,ref=own:cache" + export +
			" --cache-from=type=registry,ref=shared:cache --cache-to=type=registry,ref=shared:cache" + export +
			" context"}},
		"a fork's Dockerfile": {
			dockerfile: "Dockerfile", steps: []string{create, buildx + " --load context"}, images: []string{"own:key"},
		},
		"buildpacks": {
			cache: "shared", steps: []string{config, pack + " --publish --cache-image=shared:cache-buildpacks"},
		},
		"a fork's buildpacks": {steps: []string{config, pack}, images: []string{"own:key"}},
	} {
		request := requestFor(spec.Build{Dockerfile: test.dockerfile, Args: []spec.EnvVar{{Name: "A", Value: "$B"}}})
		request.SharedCache = test.cache
		build := buildOf(request)
		var steps []string
		for _, step := range build.Steps {
			steps = append(steps, strings.Join(step.Args, " "))
		}
		if diff := cmp.Diff(test.steps, steps) + cmp.Diff(test.images, build.Images); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestSecretsReachOnlyTheLastStep(t *testing.T) {
	secrets := []spec.EnvVar{
		{Name: "NPM_TOKEN", Secret: "npm"}, {Name: "OTHER", Secret: "projects/q/secrets/other", Version: "3"},
	}
	for dockerfile, want := range map[string]struct{ variables, flags []string }{
		"Dockerfile": {
			[]string{"PREVIEWBOT_SECRET_0", "PREVIEWBOT_SECRET_1"},
			[]string{"--secret=id=NPM_TOKEN,env=PREVIEWBOT_SECRET_0", "--secret=id=OTHER,env=PREVIEWBOT_SECRET_1"},
		},
		"": {[]string{"NPM_TOKEN", "OTHER"}, []string{"--env=NPM_TOKEN", "--env=OTHER"}},
	} {
		build := buildOf(requestFor(spec.Build{Dockerfile: dockerfile, Secrets: secrets}))
		flags := slices.DeleteFunc(build.Steps[1].Args, func(arg string) bool {
			return !strings.HasPrefix(arg, "--secret=") && !strings.HasPrefix(arg, "--env=")
		})
		available := []*cloudbuild.SecretManagerSecret{
			{Env: want.variables[0], VersionName: "projects/p/secrets/npm/versions/latest"},
			{Env: want.variables[1], VersionName: "projects/q/secrets/other/versions/3"},
		}
		diff := cmp.Diff(available, build.AvailableSecrets.SecretManager) + cmp.Diff(want.flags, flags) +
			cmp.Diff([][]string{nil, want.variables}, [][]string{build.Steps[0].SecretEnv, build.Steps[1].SecretEnv})
		if diff != "" {
			t.Errorf("with the Dockerfile %q (-want +got):\n%s", dockerfile, diff)
		}
	}
}

func TestASecretsNameStaysOneField(t *testing.T) {
	const name = `a,src=/etc/passwd,"b`
	args := buildOf(requestFor(spec.Build{Dockerfile: "Dockerfile", Secrets: []spec.EnvVar{{Name: name}}})).Steps[1].Args
	flag := args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--secret=") })]
	fields, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(flag, "--secret="))).Read()
	if want := []string{"id=" + name, "env=PREVIEWBOT_SECRET_0"}; err != nil || !slices.Equal(fields, want) {
		t.Errorf("got %q and %v, want %q", fields, err, want)
	}
}

func TestTheLargestConfigFitsCloudBuildsArguments(t *testing.T) {
	for _, dockerfile := range []string{"Dockerfile", ""} {
		build := spec.Build{Dockerfile: dockerfile, Target: "t"}
		build.Args, build.Secrets = make([]spec.EnvVar, 32), make([]spec.EnvVar, 16)
		if n := len(buildOf(requestFor(build)).Steps[1].Args); n > 100 {
			t.Errorf("with the Dockerfile %q: %d arguments", dockerfile, n)
		}
	}
}

func TestCPUsChooseTheMachine(t *testing.T) {
	for cpus, want := range map[int]string{0: "", 1: "E2_MEDIUM", 2: "", 8: "E2_HIGHCPU_8", 32: "E2_HIGHCPU_32"} {
		if got := buildOf(requestFor(spec.Build{CPUs: cpus})).Options.MachineType; got != want {
			t.Errorf("%d CPUs: got %q, want %q", cpus, got, want)
		}
	}
}

func TestALogKeepsTheFailedInstruction(t *testing.T) {
	const final = `ERROR: failed to build: failed to solve: process "/bin/sh -c make" did not complete successfully`
	log := []string{
		"#4 ERROR: failed to configure registry cache importer: own:cache: not found",
		"#7 [api 2/2] RUN make", "#7 0.1 ERROR: undefined: Checkout", "#8 0.2 another stage", "#71 0.2 and another",
		`#7 ERROR: process "/bin/sh -c make" did not complete successfully`, "#8 CANCELED", "Dockerfile:2",
	}
	for i := range 40 {
		log = append(log, fmt.Sprintf("  %d | >>> true && \\", i))
	}
	want := []string{"[api 2/2] RUN make", "0.1 ERROR: undefined: Checkout", final}
	if diff := cmp.Diff(want, failedInstruction(slices.Concat(log, []string{final, "ERROR"}))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(log, failedInstruction(log)); diff != "" {
		t.Errorf("a log with no final error (-want +got):\n%s", diff)
	}
}

func TestALogWithNoFailedInstructionKeepsTheExcerptAndTheFinalError(t *testing.T) {
	progress := []string{
		"#4 ERROR: failed to configure registry cache importer: own:cache: not found",
		"#8 [2/2] COPY absent /", "#8 CANCELED", "------", " > importing cache manifest from own:cache:", "------",
	}
	excerpt := []string{"Dockerfile:2", "--------------------", "   2 | >>> COPY absent /", "--------------------"}
	final := []string{`ERROR: failed to build: failed to solve: "/absent": not found`}
	for _, want := range [][]string{slices.Concat(excerpt, final), final} {
		if diff := cmp.Diff(want, failedInstruction(slices.Concat(progress, want, []string{"ERROR"}))); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
