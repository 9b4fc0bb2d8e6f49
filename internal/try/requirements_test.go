package try

import (
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/sandbox"
)

func TestThePolicyAllowsAllThatAConfigNames(t *testing.T) {
	file, err := config.Parse("preview.yaml", []byte(`
ttl: 90d
services:
  web:
    build: {cpus: 32, secrets: {NPM: projects/other/secrets/npm}}
    cpu: 8
    memory: 32Gi
    max_instances: 50
    service_account: web@other.iam.gserviceaccount.com
    secret_files: {/tls/key: "tls:3"}
    cloud_sql: [other:europe-west1:db]
    vpc: {connector: shared}
  api:
    image: us-docker.pkg.dev/other/app/api:1
    vpc: {network: projects/other/global/networks/n, subnet: projects/other/regions/us-central1/subnetworks/s}
    sidecars: {db: {image: "postgres:17", secrets: {PASSWORD: db, KEY: {generate: true}}}}
hooks:
  setup: {command: [seed], secrets: {ADMIN: "admin-${pr}"}}
`))
	must(t, err)
	target := config.Target{
		Project: sandbox.Project, Region: sandbox.Region, Account: sandbox.RuntimeAccount, NoPolicy: true,
		SHA: strings.Repeat("a", 40), Repo: "acme/shop", Number: 1,
	}
	plan, err := file.Render(target)
	must(t, err)
	needs := requirementsOf(plan)
	if want := []string{"admin-1", "db", "projects/other/secrets/npm", "tls"}; !slices.Equal(needs.secrets, want) {
		t.Errorf("the secrets are %q, want %q", needs.secrets, want)
	}
	policy, err := config.ParsePolicy("policy.yaml", []byte(needs.policy(nil)))
	must(t, err)
	target.NoPolicy, target.Rule = false, policy.Rule(target.Repo)
	_, err = file.Render(target)
	must(t, err)
}
