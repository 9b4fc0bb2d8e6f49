package config

import (
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

const openPolicy = `rules:
  - repositories: [acme/*]
    service_accounts: ["*", "*@acme-bot.iam.gserviceaccount.com", fork]
    secrets: ["*", projects/acme-bot/secrets/*, projects/42/secrets/*, projects/acme-uat/secrets/*]
    runtime_account: both@acme-previews.iam.gserviceaccount.com
    build_account: both@acme-previews.iam.gserviceaccount.com
  - repositories: [other/*]
    build_account: builder@acme-previews.iam.gserviceaccount.com
    fork_build_account: fork-builder@acme-previews.iam.gserviceaccount.com
`

func reservingTarget(t *testing.T, appSecret string) Target {
	target := targetUnder(t)
	target.Rule = mustParsePolicy(t, openPolicy).WithReserved(Reserved{
		Accounts:  []string{"", "fork@acme-previews" + accountDomain, "queue@acme-bot" + accountDomain},
		AppSecret: appSecret,
	}).Rule(target.Repo)
	return target
}

func TestNoPatternAllowsTheBotsAccounts(t *testing.T) {
	target := reservingTarget(t, "")
	refused := []string{
		"fork", "serviceAccount:FORK@acme-previews" + accountDomain, "fork@123456789012" + accountDomain,
		"queue@acme-bot" + accountDomain, "builder", "fork-builder",
	}
	place := spec.Place{Project: target.Project}
	for number := 1; number < 100; number++ {
		owner := spec.Owner{App: 1, Repo: 7, Number: number}
		refused = append(refused, place.AccountEmail(owner, 0), place.RoleEmail(owner.Mark(spec.GatewayRole), 1))
	}
	for _, name := range refused {
		_, err := mustParse(t, serviceWith("service_account: "+name)).Render(target)
		wantProblems(t, err, "4:22 is Previewbot's own")
	}
	for _, name := range []string{"preview-api", "preview-${pr}-api", "queue", "both", testAccount} {
		mustRender(t, serviceWith("service_account: "+name), target)
	}
}

func TestNoPatternAllowsTheAppsSecret(t *testing.T) {
	for _, c := range []struct {
		own, named string
		refused    bool
	}{
		{"projects/acme-previews/secrets/app", "app", true},
		{"projects/123456789012/secrets/app/versions/2", "app:1", true},
		{"projects/acme-previews/secrets/app", "projects/123456789012/secrets/app/versions/latest", true},
		{"projects/acme-bot/secrets/app", "projects/acme-bot/secrets/app", true},
		{"projects/acme-bot/secrets/app", "projects/42/secrets/app", true},
		{"projects/acme-bot/secrets/app", "app", false},
		{"projects/acme-bot/secrets/app", "projects/acme-uat/secrets/app", false},
		{"projects/acme-previews/secrets/app", "app-db", false},
	} {
		secret := "'" + c.named + "'"
		for _, text := range []string{
			serviceWith("secrets: {A: " + secret + "}"),
			serviceWith("secret_files: {/a/b: " + secret + "}"),
			serviceWith("sidecars: {s: {image: redis, secrets: {A: " + secret + "}}}"),
			oneService + "hooks: {setup: {command: [x], secrets: {A: " + secret + "}}}",
			"services: {web: {build: {secrets: {A: " + secret + "}}}}",
		} {
			if _, err := mustParse(t, text).Render(reservingTarget(t, c.own)); (err != nil) != c.refused {
				t.Errorf("with the App's secret at %s, got %v for:\n%s", c.own, err, text)
			}
		}
	}
}
