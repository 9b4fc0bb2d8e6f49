package config

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestParseRefusesBadMadeSecrets(t *testing.T) {
	secret := func(value string) string { return withDatabase("secrets:", "  A: "+value) }
	checkParse(t, [][]string{
		{secret("{}"), "5:7 a secret is a name in Secret Manager"},
		{secret("{generate: false}"), "5:7 a secret is a name in Secret Manager"},
		{secret("{generate: maybe}"), "5:21 true or false"},
		{secret("{database: main, generate: true}"), "5:7 not both"},
		{secret("{generate: true, part: host}"), "5:33 part needs database"},
		{secret("{database: main, part: url}"), "5:33 password"},
		{secret("{database: mian}"), `5:21 did you mean "main"`},
		{secret("{database: }"), "5:11 "},
		{secret("[a]"), "5:10 "},
		{serviceWith(usesMain), "4:31 add it under databases"},
		{oneService + "hooks: {seed: {command: a, " + usesMain + "}}", "4:54 no database of this file"},
		{serviceWith("sidecars: {a: {image: b, " + usesMain + "}}"), "4:56 no database of this file"},
		{serviceWith("env: {URL: a}", "secrets: {URL: {generate: true}}"), "5:15 URL"},
		{oneService + "hooks: {seed: {command: a, secrets: {CLOUD_RUN_A: {generate: true}}}}", "4:38 reserved"},
	})
}

func TestEachPartOfAConnectionString(t *testing.T) {
	lines := []string{"secrets:", "  URL: {database: main}", "  URL_AGAIN: {database: main}"}
	for _, part := range []string{"host", "name", "password", "port", "user"} {
		lines = append(lines, "  PG_"+strings.ToUpper(part)+": {database: main, part: "+part+"}")
	}
	for server, endpoint := range map[string][2]string{
		onInstance: {"/cloudsql/" + instanceID, "5432"},
		onAddress:  {"db.internal", "5432"},
		"database: {address: db, user: a, preview_address: 'pool:6432'}": {"pool", "6432"},
	} {
		target := targetUnder(t, server)
		target.OwnSecret = func(role string) string { return "for-" + role }
		plan := mustRender(t, withDatabase(lines...), target)
		wantEqual(t, server, plan.Services[0].Spec.Env, []spec.EnvVar{
			{Name: "PG_HOST", Value: endpoint[0]},
			{Name: "PG_NAME", Value: "preview_r7_69_main"},
			{Name: "PG_PASSWORD", Secret: "for-password-main", Version: "1"},
			{Name: "PG_PORT", Value: endpoint[1]},
			{Name: "PG_USER", Value: "preview_r7_69_main"},
			{Name: "URL", Secret: "for-url-main", Version: "1"},
			{Name: "URL_AGAIN", Secret: "for-url-main", Version: "1"},
		})
		wantEqual(t, "secrets", plan.Secrets,
			[]PlannedSecret{{Role: "password-main"}, {Role: "url-main", URLOf: &plan.Databases[0]}})
	}
}

func TestGeneratedSecretsAreSharedByName(t *testing.T) {
	const key = "secrets: {KEY: {generate: true}}"
	plan := mustRender(t, serviceWith("secrets: {KEY: {generate: true}, key: {generate: yes}}")+
		"  web: {image: caddy, "+key+"}\nhooks: {seed: {command: a, service: web, "+key+"}}", targetUnder(t))
	backend := plan.Services[0].Spec.Env
	wantEqual(t, "web", plan.Services[1].Spec.Env, backend[:1])
	wantEqual(t, "seed", plan.Hooks[spec.Seed].Job.Env, backend[:1])
	if len(plan.Secrets) != 2 || backend[0].Secret == backend[1].Secret {
		t.Errorf("KEY and key are %+v, from %+v", backend, plan.Secrets)
	}
	for _, planned := range plan.Secrets {
		if !consistsOf(planned.Role, 63, "-_") {
			t.Errorf("the role %q is no label value", planned.Role)
		}
	}
}

func TestTheLimitOfGeneratedSecretsCountsEachNameOnce(t *testing.T) {
	file := func(n int) string {
		return oneService + "    secrets: &all\n" + repeat(n, "      K%02d: {generate: true}\n") +
			"  web: {image: caddy, secrets: *all}"
	}
	wantEqual(t, "secrets", len(mustRender(t, file(20), targetUnder(t)).Secrets), 20)
	_, err := mustParse(t, file(23)).Render(targetUnder(t))
	wantProblems(t, err, "25:7 the limit of 20 secrets")
}

func TestNoPatternAllowsAnOwnSecretOrAnAdministrators(t *testing.T) {
	policy := mustParsePolicy(t, `rules:
  - {repositories: acme/*, secrets: "*"}
  - {repositories: other/*, database: {address: db, user: admin, password_secret: "pg-admin:2"}}
`)
	target := targetUnder(t)
	target.Rule = policy.Rule(target.Repo)
	places := func(name string) map[string]string {
		return map[string]string{
			"4:18": serviceWith("secrets: {A: '" + name + "'}"),
			"4:26": serviceWith("secret_files: {/a/b: '" + name + "'}"),
			"4:41": oneService + "hooks: {seed: {command: a, secrets: {A: '" + name + "'}}}",
			"3:26": configWithBuild("{secrets: {A: '" + name + "'}}"),
		}
	}
	for _, name := range []string{
		"pg-admin", "pg-admin:1", "projects/123456789012/secrets/pg-admin/versions/2",
		spec.OwnSecretPrefix + "0123abcd", spec.ForkSecretPrefix + "${pr}",
		"projects/acme-previews/secrets/" + spec.OwnSecretPrefix + "a",
	} {
		for at, file := range places(name) {
			_, err := mustParse(t, file).Render(target)
			wantProblems(t, err, at+" is Previewbot's own")
		}
	}
	for _, file := range places("pg-admin-docs") {
		mustRender(t, file, target)
	}
}
