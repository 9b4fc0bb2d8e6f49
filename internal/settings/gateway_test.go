package settings_test

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/settings"
)

func loadGateway(change func(*settings.Bot)) (plan.Settings, error) {
	b := valid()
	b.GatewayImage, b.URL = "registry.test/bot:1", "https://bot.test"
	b.GitHubClientID, b.GitHubClientSecret = "Iv23", "FAKE-client"
	change(&b)
	return b.Load()
}

func TestGatewayMistakesAreNamed(t *testing.T) {
	for want, change := range map[string]func(*settings.Bot){
		"BOT_URL is required with BOT_GATEWAY_IMAGE": func(b *settings.Bot) { b.URL = "" },
		"BOT_URL must use https":                     func(b *settings.Bot) { b.URL = "http://bot.test" },
		"needs the App's client id": func(b *settings.Bot) {
			b.GitHubClientID, b.GitHubClientSecret = "", ""
		},
		"set both or neither":  func(b *settings.Bot) { b.GitHubClientSecret = " " },
		"BOT_GATEWAY_IMAGE is": func(b *settings.Bot) { b.GatewayImage = "bot" },
		"BOT_URL_TEMPLATE must be a scheme": func(b *settings.Bot) {
			b.URLTemplate = "https://previews.test/${name}"
		},
		"BOT_GITHUB_ACTIONS_ISSUER is": func(b *settings.Bot) { b.GitHubActionsIssuer = "token.test" },
	} {
		if _, err := loadGateway(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestActionsIssuerFollowsTheAPI(t *testing.T) {
	for api, want := range map[string]string{
		"https://api.github.com":   "https://token.actions.githubusercontent.com",
		"https://api.acme.ghe.com": "https://token.actions.acme.ghe.com",
		"https://git.test/api/v3":  "https://git.test/_services/token",
	} {
		got, err := loadGateway(func(b *settings.Bot) { b.GitHubAPIURL = api })
		if err != nil || got.Gateway.ActionsIssuer != want {
			t.Errorf("%s gives %q (%v), want %q", api, got.Gateway.ActionsIssuer, err, want)
		}
	}
}

func TestFingerprintKnowsOnlyWhetherThereIsAGateway(t *testing.T) {
	with := func(image string) string {
		loaded, err := loadGateway(func(b *settings.Bot) { b.GatewayImage = image })
		if err != nil {
			t.Fatal(err)
		}
		return loaded.Fingerprint
	}
	none, first, second := with(""), with("registry.test/bot:1"), with("registry.test/bot:2")
	if none == first || first != second {
		t.Errorf("the fingerprints are %s, %s and %s", none, first, second)
	}
}
