package config

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	onInstance = "database: acme-previews:us-central1:pg"
	onAddress  = "database: {address: db.internal, user: admin}"
	instanceID = "acme-previews:us-central1:pg"
	usesMain   = "secrets: {URL: {database: main}}"
)

// withDatabase returns serviceWith(settings), followed by an empty database named main.
func withDatabase(settings ...string) string {
	return serviceWith(settings...) + "databases: {main: {}}\n"
}

func TestParseRefusesBadDatabases(t *testing.T) {
	const databases = oneService + "databases:\n"
	checkParse(t, [][]string{
		{databases + "  Main:", `5:3 database name "Main" must be`},
		{databases + "  1st:", "5:3 starting with a letter"},
		{databases + "  _a:", "5:3 starting with a letter"},
		{databases + `  "":`, "5:3 "},
		{databases + "  " + strings.Repeat("a", 21) + ":", "5:3 at most 20"},
		{databases + "  main: {form: shop}", `5:10 did you mean "from"`},
		{databases + "  main: shop", "5:9 "},
		{databases + `  main: {from: 'a"; DROP'}`, "5:16 a template's name"},
		{databases + `  main: {from: "shop-${pr}"}`, "5:16 a template's name"},
		{databases + "  main: {from: " + strings.Repeat("a", 31) + "}", "5:16 at most 30"},
		{databases + repeat(6, "  db%d:\n"), "4:1 5"},
	})
	mustParse(t, databases+repeat(5, "  "+strings.Repeat("a", 19)+"%d: {from: "+strings.Repeat("b", 30)+"}\n"))
}

func TestThePolicyBoundsDatabases(t *testing.T) {
	file := mustParse(t, oneService+"databases:\n  main: {from: shop-sample}\n  jobs:\n")
	for problem, rule := range map[string][]string{
		"5:3 names no database server":      {"database_templates: '*'"},
		`5:16 the template "shop-sample"`:   {onInstance},
		"5:16 add it to database_templates": {onInstance, "database_templates: [shop, other-*]"},
	} {
		_, err := file.Render(targetUnder(t, rule...))
		wantProblems(t, err, problem)
	}
	noPolicy := targetUnder(t)
	noPolicy.NoPolicy = true
	for _, target := range []Target{targetUnder(t, onInstance, "database_templates: shop-*"), noPolicy} {
		plan, err := file.Render(target)
		wantProblems(t, err)
		wantEqual(t, "databases", plan.Databases, []PlannedDatabase{
			{Name: "jobs", Database: "preview_r7_69_jobs"},
			{Name: "main", Database: "preview_r7_69_main", From: "shop-sample"},
		})
		wantEqual(t, "secrets", plan.Secrets, []PlannedSecret{{Role: "password-jobs"}, {Role: "password-main"}})
	}
}

func TestADatabaseOutlivesTheServicesThatUseIt(t *testing.T) {
	target := targetUnder(t, onInstance)
	target.Only = []string{"web"}
	plan := mustRender(t, serviceWith(usesMain)+"  web: {image: caddy}\ndatabases: {main: {}}", target)
	wantEqual(t, "databases", plan.Databases, []PlannedDatabase{{Name: "main", Database: "preview_r7_69_main"}})
	wantEqual(t, "secrets", plan.Secrets, []PlannedSecret{{Role: "password-main"}})
}

func TestAForkGetsAnEmptyDatabaseAtMost(t *testing.T) {
	file := serviceWith("secrets: {KEY: {generate: true}, NAMED: stripe, URL: {database: main}}") +
		"databases: {main: {from: customers}}\n" +
		"hooks: {setup: &h {command: a, secrets: {ADMIN: admin}}, migrate: *h, seed: *h, teardown: *h}"
	names := func(env []spec.EnvVar) (names []string) {
		for _, variable := range env {
			names = append(names, variable.Name)
		}
		return names
	}
	render := func(rule ...string) Plan {
		target := targetUnder(t, append(rule, "secrets: '*'", "database_templates: '*'")...)
		target.Fork = true
		return mustRender(t, file, target)
	}

	plan := render(onInstance)
	wantEqual(t, "databases and hooks", len(plan.Databases)+len(plan.Hooks), 0)
	wantEqual(t, "variables", names(plan.Services[0].Spec.Env), []string{"KEY"})
	wantEqual(t, "sockets", len(plan.Services[0].Spec.CloudSQL), 0)

	plan = render("database: {instance: '" + instanceID + "', forks: true}")
	wantEqual(t, "databases", plan.Databases, []PlannedDatabase{{Name: "main", Database: "preview_r7_69_main"}})
	wantEqual(t, "hooks", slices.Sorted(maps.Keys(plan.Hooks)), []spec.Hook{spec.Migrate, spec.Seed})
	wantEqual(t, "variables", names(plan.Services[0].Spec.Env), []string{"KEY", "URL"})
	wantEqual(t, "the hook's variables", names(plan.Hooks[spec.Seed].Job.Env), []string{"KEY", "URL"})
	wantEqual(t, "sockets", plan.Services[0].Spec.CloudSQL, []string{instanceID})
}

func TestWhoGetsTheCloudSQLSocket(t *testing.T) {
	const hook = "hooks: {migrate: {command: a, " + usesMain + "}}"
	for _, test := range []struct {
		file, server string
		want         []string
	}{
		{withDatabase(usesMain), onInstance, []string{instanceID}},
		{withDatabase("secrets: {HOST: {database: main, part: host}}"), onInstance, []string{instanceID}},
		{withDatabase("port: 80") + hook, onInstance, []string{instanceID}},
		{withDatabase(usesMain, "cloud_sql: "+instanceID), onInstance, []string{instanceID}},
		{withDatabase("port: 80"), onInstance, nil},
		{withDatabase(usesMain), onAddress, nil},
		{withDatabase(usesMain), "database: {instance: 'p:r:i', preview_address: 10.0.0.3}", nil},
	} {
		plan := mustRender(t, test.file, targetUnder(t, test.server, "networks: pg"))
		wantEqual(t, test.file, plan.Services[0].Spec.CloudSQL, test.want)
		for _, planned := range plan.Hooks {
			wantEqual(t, "the hook's sockets", planned.Job.CloudSQL, test.want)
		}
	}
}

func TestWhatCannotUseTheCloudSQLSocket(t *testing.T) {
	const perPreview = "identity: per-preview"
	sidecar := func(secret string) string {
		return withDatabase("sidecars:", "  worker:", "    image: caddy", "    secrets: {A: "+secret+"}")
	}
	for file, problems := range map[string][]string{
		withDatabase(usesMain) + perPreview:                         {"5:12 does not work with identity: per-preview"},
		withDatabase(usesMain, "service_account: svc") + perPreview: nil,
		sidecar("{database: main}"):                                 nil,
	} {
		_, err := mustParse(t, file).Render(targetUnder(t, onInstance, "service_accounts: svc"))
		wantProblems(t, err, problems...)
		mustRender(t, file, targetUnder(t, onAddress, "service_accounts: svc"))
	}
}
