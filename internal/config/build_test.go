package config

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/spec"
)

// configWithBuild returns a config whose `build` has the given value, at line 3, column 12.
func configWithBuild(value string) string { return "services:\n  web:\n    build: " + value + "\n" }

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestRenderBuild(t *testing.T) {
	for value, want := range map[string]spec.Build{
		"":       {Context: "."},
		"{}":     {Context: "."},
		"~":      {Context: "."},
		".":      {Context: "."},
		"web":    {Context: "web"},
		"./web/": {Context: "web"},
		"{context: apps/web, dockerfile: ../../docker/web}": {Context: "apps/web", Dockerfile: "../../docker/web"},
		"{cpus: 8}": {Context: ".", CPUs: 8},
		`{context: a/../b, dockerfile: ./d/File, target: prod, args: {Z: 007, A: "${url}"}}`: {
			Context:    "b",
			Dockerfile: "d/File",
			Target:     "prod",
			Args:       []spec.EnvVar{{Name: "A", Value: "https://web.test"}, {Name: "Z", Value: "007"}},
		},
	} {
		got := mustRender(t, configWithBuild(value), targetUnder(t, "registries: []")).Services[0]
		wantEqual(t, value, got.Build, &want)
		wantEqual(t, value, got.Spec.Image, "")
	}
}

func TestParseRefusesBadBuilds(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith("build: ."), "4:12 not both"},
		{"services:\n  web:\n    biuld: .", `3:5 "build"?`},
		{configWithBuild("a/../.."), "3:12 inside the repository"},
		{configWithBuild("/etc"), "3:12 inside the repository"},
		{configWithBuild("./-f"), "3:12 hyphen"},
		{configWithBuild(`..\a`), "3:12 with / between folders"},
		{configWithBuild("https://example.com/a.git"), "3:12 no colon"},
		{configWithBuild("a${pr}"), "3:12 variable"},
		{configWithBuild("[a]"), "3:12 must be a mapping"},
		{configWithBuild("{dockerfile: ../Dockerfile}"), "3:25 inside the repository"},
		{configWithBuild("{dockerfile: ../../Dockerfile, context: a}"), "3:25 inside the repository"},
		{configWithBuild("{dockerfile: /Dockerfile}"), "3:25 no leading /"},
		{configWithBuild("{cpus: 4}"), "3:19 1, 2, 8 or 32"},
		{configWithBuild("{secrets: {'a,src=/etc': b}}"), "3:23 the name of a build secret"},
		{configWithBuild("{secrets: {A: b}, args: {A: c}}"), "3:26 both args and secrets"},
		{configWithBuild("{secrets: {" + repeat(17, "A%d: b, ") + "}}"), "3:13 the limit is 16"},
		{configWithBuild("{dockerfile: '-'}"), "3:25 hyphen"},
		{configWithBuild("{dockerfile: ./}"), "3:25 the context itself"},
		{configWithBuild("{target: --push}"), "3:21 hyphen"},
		{configWithBuild("{args: {-a: b}}"), "3:20 hyphen"},
		{configWithBuild("{args: {" + repeat(33, "A%d: b, ") + "}}"), "3:13 the limit is 32"},
	})
}

func TestThePolicyBoundsABuild(t *testing.T) {
	file := configWithBuild("{secrets: {npmrc: 'preview-npm:3'}}")
	target := targetUnder(t, "secrets: [preview-*]")
	want := []spec.EnvVar{{Name: "npmrc", Secret: "preview-npm", Version: "3"}}
	wantEqual(t, "the secrets", mustRender(t, file, target).Services[0].Build.Secrets, want)
	target.Fork = true
	wantEqual(t, "a fork's secrets", mustRender(t, file, target).Services[0].Build.Secrets, nil)

	_, err := mustParse(t, file).Render(targetUnder(t))
	wantProblems(t, err, "3:30 the policy does not allow")
	_, err = mustParse(t, configWithBuild("{cpus: 32}")).Render(targetUnder(t))
	wantProblems(t, err, "3:19 max_build_cpus of 8")
	mustRender(t, configWithBuild("{cpus: 32}"), targetUnder(t, "max_build_cpus: 32"))
}

func TestNoImageNamesABuildRepository(t *testing.T) {
	const refusal = " only Previewbot's builds"
	for _, project := range []string{
		"us-docker.pkg.dev/acme",
		"US-docker.pkg.dev:443/acme",
		"us-docker.pkg.dev./acme",
		"us-docker.pkg.dev/example.com/acme",
	} {
		image := project + "/previewbot-builds-a/web:1"
		checkParse(t, [][]string{
			{"services:\n  web:\n    image: " + image, "3:12" + refusal},
			{serviceWith("sidecars:", "  a:", "    image: "+image), "6:16" + refusal},
		})
	}
	target := targetUnder(t)
	target.NoPolicy, target.Repo = true, "acme/previewbot-builds-a"
	_, err := mustParse(t, "services:\n  web:\n    image: us-docker.pkg.dev/acme/${repo}/web").Render(target)
	wantProblems(t, err, "3:12"+refusal)
	mustRender(t, "services:\n  web:\n    image: us-docker.pkg.dev/acme/app/${repo}", target)
}

func TestBuildAccounts(t *testing.T) {
	rule := func(key, name string) string {
		return "- {repositories: a/*, " + key + ": " + name + "@p" + accountDomain + "}\n"
	}
	policy := mustParsePolicy(t, "rules:\n"+rule("build_account", "z")+rule("build_account", "z")+
		rule("fork_build_account", "f")+rule("runtime_account", "r"))
	wantEqual(t, "accounts", policy.BuildAccounts(), []string{"f@p" + accountDomain, "z@p" + accountDomain})
	wantEqual(t, "with no policy", (*Policy)(nil).BuildAccounts(), nil)
	for _, key := range []string{"build_account", "runtime_account"} {
		_, err := ParsePolicy("policy.yaml", []byte("rules:\n"+rule("fork_build_account", "f")+rule(key, "F")))
		wantProblems(t, err, "2:43 is also a "+key)
	}
}
