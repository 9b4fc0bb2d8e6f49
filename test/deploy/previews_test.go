package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/spec"
)

func secretsFrom(prefix string) string {
	return `resource.name.startsWith("projects/111/secrets/` + prefix + `")`
}

func readsSecrets(account, prefix string) string {
	return account + " has roles/secretmanager.secretAccessor on project acme-previews if " + secretsFrom(prefix)
}

func onInstance(account, role, project, instance string) string {
	return account + " has roles/cloudsql." + role + " on project " + project +
		` if resource.service == "sqladmin.googleapis.com" && resource.name == "projects/` + project + "/instances/" +
		instance + `"`
}

// extraGrants returns what previews' accounts have beyond the defaults, in each run that has a database.
func extraGrants() map[string][]string {
	connects := func(account string) string {
		return onInstance(account, "client", "acme-previews", "previewbot-databases")
	}
	return map[string][]string{
		"a_new_instance": {connects("previewbot-runtime")},
		"an_existing_instance": {
			onInstance("previewbot-runtime", "client", "acme-data", "shared"),
			onInstance("previewbot-runtime", "client", "acme-uat", "staging"),
		},
		"everything": {
			connects("previewbot-runtime"), connects("previewbot-fork"), connects("svc-api"),
			readsSecrets("svc-api", spec.OwnSecretPrefix),
		},
	}
}

func (r resource) isCloudSQL() bool { return strings.HasPrefix(r.Values.Role, "roles/cloudsql.") }

// grantsOf returns the grants that keep accepts, of the accounts with these ids.
func (s state) grantsOf(keep func(resource) bool, accounts ...string) (grants []string) {
	for _, r := range s {
		account, _, _ := strings.Cut(strings.TrimPrefix(r.Values.Member, "serviceAccount:"), "@")
		if r.Values.Role != "" && slices.Contains(accounts, account) && keep(r) {
			grants = append(grants, account+" has "+r.Values.Role+" on "+r.grantedOn())
		}
	}
	slices.Sort(grants)
	return grants
}

// checkPreviewGrants checks that a preview can read only previews' own secrets, and can list none.
func checkPreviewGrants(t *testing.T, s state, extra []string) {
	want := append(extra,
		readsSecrets("previewbot-runtime", spec.OwnSecretPrefix), readsSecrets("previewbot-fork", spec.ForkSecretPrefix))
	slices.Sort(want)
	got := s.grantsOf(func(resource) bool { return true },
		"previewbot-runtime", "previewbot-fork", "previewbot-queue", "svc-api")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the grants of previews' accounts (-want +deploy):\n%s", diff)
	}
	for _, r := range s {
		if r.Type == "google_secret_manager_secret" && spec.IsOwnSecret(r.Values.SecretID) {
			t.Errorf("previews can read %s", r.Address)
		}
		storesSecret := r.Type == "google_secret_manager_secret_version" && !strings.Contains(r.Address, ".policy[")
		if storesSecret || r.Type == "google_service_account_key" {
			t.Errorf("%s puts a credential in the state", r.Address)
		}
	}
}

// checkCloudSQL checks what the bot's connector needs.
func checkCloudSQL(t *testing.T, s state, created bool) {
	want := []string{onInstance("previewbot-bot", "client", "acme-data", "shared")}
	if created {
		want = []string{
			onInstance("previewbot-bot", "client", "acme-previews", "previewbot-databases"),
			onInstance("previewbot-bot", "instanceUser", "acme-previews", "previewbot-databases"),
		}
	}
	if diff := cmp.Diff(want, s.grantsOf(resource.isCloudSQL, "previewbot-bot")); diff != "" {
		t.Errorf("the bot's grants on Cloud SQL (-want +deploy):\n%s", diff)
	}
	for _, project := range []string{"acme-previews", s.at("google_firestore_database.ledger").Values.Project} {
		if s.at(`google_project_service.api["`+project+`/sqladmin"]`).Address == "" {
			t.Errorf("the Cloud SQL Admin API is off in %s", project)
		}
	}
}
