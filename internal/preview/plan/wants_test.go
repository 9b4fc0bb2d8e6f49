package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/service"
	"github.com/previewbot/previewbot/internal/spec"
)

const fullStack = `
identity: per-preview
services:
  web:
    build: web
    access: reviewers
    env: {API: "${services.api.url}"}
  api:
    image: us-docker.pkg.dev/acme/app/api:1
    access: reviewers
    secrets: {KEY: preview-key}
hooks:
  setup: {command: [./setup], secrets: {ADMIN: preview-admin}}
  migrate: {command: [./migrate]}
routes: {/: web, /api: api}
`

// The engine goes through the wants once. A want that came before one of its needs
// would never be applied.
func TestEveryWantComesAfterItsNeeds(t *testing.T) {
	file, err := config.Parse("preview.yaml", []byte(fullStack))
	if err != nil {
		t.Fatal(err)
	}
	policy, err := config.ParsePolicy("policy.yaml", []byte("rules: [{repositories: [acme/shop], secrets: [preview-*]}]"))
	if err != nil {
		t.Fatal(err)
	}
	place := spec.Place{Project: "acme-previews", Number: "123456789012", Region: "us-central1"}
	settings := &Settings{
		App: 1, Policy: policy, Naming: Naming{Place: place, NameTemplate: DefaultNameTemplate},
		BuildAccount: "builder@acme-previews.iam.gserviceaccount.com",
		Gateway:      GatewaySettings{Image: "us-docker.pkg.dev/acme/app/bot:1", BotURL: "https://bot.example.com"},
	}
	for name, phase := range map[string]ledger.Phase{
		"a new separate gateway": ledger.Planned, "a separate gateway that exists": ledger.Present,
	} {
		t.Run(name, func(t *testing.T) {
			rec := &ledger.Record{Key: ledger.Key{Repo: 1, Number: 7}}
			rec.Pull.Repository, rec.Pull.Head = "acme/shop", strings.Repeat("a", 40)
			names := Names{Settings: settings, Record: rec}
			gateway := service.Resource(names.Service(spec.GatewayRole), spec.GatewayRole)
			gateway.Phase, gateway.Adopted = phase, true
			rec.Resources = append(rec.Resources, gateway)
			goal := &Goal{File: file, Rule: settings.Policy.Rule(rec.Pull.Repository)}
			if problems := goal.Render(names); len(problems) > 0 {
				t.Fatal(problems)
			}
			checkOrder(t, goal.Wants(names))
		})
	}
}

func checkOrder(t *testing.T, wants []Want) {
	t.Helper()
	var earlier []ID
	for _, want := range wants {
		for _, need := range want.Needs {
			if !slices.Contains(earlier, need) {
				t.Errorf("%v needs %v, which does not come before it", want.ID, need)
			}
		}
		if slices.Contains(earlier, want.ID) {
			t.Errorf("two wants are named %v", want.ID)
		}
		earlier = append(earlier, want.ID)
	}
	// The order proves little unless the config has led to every kind of need.
	for _, kind := range []ledger.Kind{
		ledger.KindAccount, ledger.KindSecretReaders, ledger.KindImage, ledger.KindJob,
		ledger.KindService, ledger.KindInvokers, KindGatewayCheck,
	} {
		hasNeeds := func(want Want) bool { return want.ID.Kind == kind && len(want.Needs) > 0 }
		if !slices.ContainsFunc(wants, hasNeeds) {
			t.Errorf("no want of the kind %s needs anything", kind)
		}
	}
}
