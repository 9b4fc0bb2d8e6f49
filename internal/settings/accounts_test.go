package settings_test

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/settings"
)

// withAccounts gives each use its own account, named after that use. The uses in shared all get the
// account called name.
func withAccounts(t *testing.T, name string, shared ...string) settings.Bot {
	email := func(job string) string {
		for _, other := range shared {
			if other == job {
				job = name
			}
		}
		return job + "@acme-previews.iam.gserviceaccount.com"
	}
	b := valid()
	b.RuntimeServiceAccount, b.BuildServiceAccount, b.ForkServiceAccount = email("run"), email("build"), email("fork")
	b.QueueServiceAccount, b.ServiceAccount = email("queue"), email("bot")
	b.Queue, b.URL = "projects/p/locations/l/queues/q", "https://bot.test"
	b.Policy = file(t, "rules:\n  - repositories: [acme/*]\n    service_accounts: ['*']\n    secrets: ['*']"+
		"\n    viewers: [serviceAccount:"+email("viewer")+"]"+
		"\n    runtime_account: "+email("rule-run")+"\n    build_account: "+email("rule-build")+
		"\n  - repositories: [other/*]\n    fork_build_account: "+email("fork-build"))
	return b
}

func TestAnAccountHasJobsAtOneLevelOfTrust(t *testing.T) {
	levels := map[string]string{
		"fork": "fork", "fork-build": "fork", "queue": "bot", "bot": "bot",
		"run": "branch", "build": "branch", "rule-run": "branch", "rule-build": "branch",
	}
	for one, level := range levels {
		for other, otherLevel := range levels {
			b := withAccounts(t, "shared", one, other)
			if _, err := b.Load(); (err == nil) != (level == otherLevel) {
				t.Errorf("one account for %s and %s: got %v", one, other, err)
			}
		}
		b := withAccounts(t, "shared", one, "viewer")
		if _, err := b.Load(); (err != nil) != (level == "fork") {
			t.Errorf("%s as a viewer: got %v", one, err)
		}
		b = withAccounts(t, "preview-7-2345abcdef", one)
		if _, err := b.Load(); err == nil {
			t.Errorf("%s may be an account that the bot made", one)
		}
	}
}

func TestTheLoadedPolicyReservesWhatTheBotUses(t *testing.T) {
	b := withAccounts(t, "")
	b.GitHubAppID, b.GitHubPrivateKey, b.GitHubWebhookSecret = 0, "", ""
	b.GitHubAppSecret = "projects/acme-previews/secrets/app"
	loaded, err := b.Load()
	if err != nil {
		t.Fatal(err)
	}
	for setting, refused := range map[string]bool{
		"service_account: fork": true, "service_account: build": true, "service_account: queue": true,
		"service_account: bot": true, "secrets: {A: app}": true, "service_account: run": false,
	} {
		parsed, err := config.Parse("preview.yaml", []byte("services: {web: {image: redis, "+setting+"}}"))
		if err != nil {
			t.Fatal(err)
		}
		_, err = parsed.Render(config.Target{Project: b.Project, Rule: loaded.Policy.Rule("acme/shop")})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "Previewbot's own") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}
