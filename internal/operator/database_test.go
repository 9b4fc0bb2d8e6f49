package operator_test

import (
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/spec"
)

// wantWords ignores how the text is spaced.
func wantWords(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestDatabasesAndOwnSecretsAreShownByRole(t *testing.T) {
	const digits = "0123456789abcdef0123456789abcdef"
	secret := spec.Ref{Project: "previews", Name: spec.OwnSecretPrefix + digits}
	record := ledger.Record{Key: ledger.Key{Repo: 1, Number: 2}}
	record.Attempt.Seq, record.State = 1, ledger.Deploying
	record.Resources = []ledger.Resource{
		{Kind: ledger.KindSecret, Ref: secret, Role: "url-main"}, {Kind: ledger.KindSecretReaders, Ref: secret},
		{Kind: ledger.KindDatabase, Ref: spec.Ref{Project: "db:5432", Name: "preview_r1_pr2_main"}, Role: "main"},
	}
	record.Databases = []ledger.Database{
		{Name: "main", From: "shop", Ready: true, Rehearsal: ledger.Rehearsal{
			Commit: "3f9c2ab71d", Took: 1500 * time.Millisecond, Total: 1,
			Changes: []spec.SchemaChange{{Action: spec.Dropped, Object: "table", Name: "carts"}},
		}},
		{Name: "jobs", Cause: fault.DatabaseFull, Message: "No space left"},
	}
	var shown, listed strings.Builder
	if err := operator.WriteDetail(&shown, operator.DetailOf(&record)); err != nil {
		t.Fatal(err)
	}
	if err := operator.WriteJSON(&listed, operator.Previews([]ledger.Record{record})); err != nil {
		t.Fatal(err)
	}
	wantWords(t, shown.String(), "main ready from shop migrated at 3f9c2ab, schema changes: 1",
		"jobs not ready began empty", "the database jobs failed: database-full: No space left",
		"secret url-main previewbot-own-***", "secret-readers url-main previewbot-own-***",
		"database main preview_r1_pr2_main")
	wantWords(t, listed.String(), `"name": "main", "from": "shop", "ready": true`, `"seconds": 1.5`,
		`"action": "dropped", "object": "table", "name": "carts"`, `"role": "url-main"`)
	if text := shown.String() + listed.String(); strings.Contains(text, digits) {
		t.Errorf("the secret's name is in:\n%s", text)
	}
}

func TestPlanWithDatabases(t *testing.T) {
	const file = `services:
  web:
    image: caddy
    secrets: {URL: {database: main}, HOST: {database: main, part: host}, KEY: {generate: true}}
databases:
  main: {from: shop}
`
	const rule = "rules:\n- repositories: acme/*\n"
	for policy, wants := range map[string][]string{
		"": {`"secret": "previewbot-own-url-main", "version": "1"`, `"value": "localhost"`, "previewbot-own-generated-"},
		rule + "  database: p:r:i\n  database_templates: shop": {`"value": "/cloudsql/p:r:i"`, `"instances": [ "p:r:i" ]`},
		rule + "  database: p:r:i":                             {"preview.yaml:6:16: the policy does not allow the template"},
		rule:                                                   {"the policy names no database server"},
	} {
		sample := sample
		var err error
		if policy != "" {
			if sample.Policy, err = config.ParsePolicy("policy.yaml", []byte(policy)); err != nil {
				t.Fatal(err)
			}
		}
		wanted, err := operator.Plan("preview.yaml", []byte(file), sample)
		if err != nil {
			wantWords(t, err.Error(), wants...)
			continue
		}
		text, err := gcp.ServicesJSON(wanted)
		if err != nil {
			t.Fatal(err)
		}
		wantWords(t, string(text), wants...)
	}
}
