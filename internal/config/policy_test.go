package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestRuleIsTheFirstMatch(t *testing.T) {
	policy := mustParsePolicy(t, `
rules:
  - repositories: Acme/Shop
    runtime_account: serviceAccount:Run@p.iam.gserviceaccount.com
    build_account: build@p.iam.gserviceaccount.com
    fork_build_account: fork@p.iam.gserviceaccount.com
    viewers: [Group:Dev@acme.dev, domain:acme.dev, serviceaccount:ci@p.iam.gserviceaccount.com,
      principalSet://iam.googleapis.com/locations/global/workforcePools/P/*]
    max_ttl: 2d
  - repositories: [other/a, acme/*]
    max_previews: "5"
`)
	defaults := Rule{MaxPreviews: 100, MaxTTL: 30 * day}
	for _, test := range []struct {
		policy *Policy
		repo   string
		want   Rule
	}{
		{policy, "ACME/shop", Rule{
			RuntimeAccount:   "run@p.iam.gserviceaccount.com",
			BuildAccount:     "build@p.iam.gserviceaccount.com",
			ForkBuildAccount: "fork@p.iam.gserviceaccount.com",
			Viewers: []string{
				"group:dev@acme.dev", "domain:acme.dev", "serviceAccount:ci@p.iam.gserviceaccount.com",
				"principalSet://iam.googleapis.com/locations/global/workforcePools/P/*",
			},
			MaxPreviews: 100, MaxTTL: 2 * day,
		}},
		{policy, "acme/.github", Rule{MaxPreviews: 5, MaxTTL: 30 * day}},
		{policy, "acme-evil/shop", defaults},
		{nil, "acme/shop", defaults},
		{mustParsePolicy(t, "# none yet\n"), "acme/shop", defaults},
		{mustParsePolicy(t, "rules:\n"), "acme/shop", defaults},
		{mustParsePolicy(t, "rules: [{repositories: '*', max_previews: 1}]"), "any/thing",
			Rule{MaxPreviews: 1, MaxTTL: 30 * day}},
	} {
		if diff := cmp.Diff(test.want, test.policy.Rule(test.repo), cmpopts.IgnoreUnexported(Rule{})); diff != "" {
			t.Errorf("%s: -want +got:\n%s", test.repo, diff)
		}
	}
}

func TestParsePolicyProblems(t *testing.T) {
	const rule = "rules:\n  - repositories: [acme/*]\n    "
	for text, want := range map[string]string{
		"rule: []":                                                        `1:1 did you mean "rules"?`,
		"secrets: [a]":                                                    "1:1 belongs in a rule",
		"rules:\n  - secrets: [a]":                                        "2:5 give it repositories",
		"rules:\n  - repositorys: [a/b]":                                  `2:5 did you mean "repositories"?`,
		"rules:\n  - repositories: [acme]":                                "2:20 acme/*",
		rule + "viewers: [allUsers]":                                      "3:15 to the internet",
		rule + "viewers: allAuthenticatedUsers":                           "3:14 to the internet",
		rule + "viewers: [dev@acme.dev]":                                  "3:15 IAM member",
		rule + "viewers: [user:dev]":                                      "3:15 IAM member",
		rule + "secrets: ['[a']":                                          "3:15 must be a pattern",
		rule + "secrets: [projects/*/secrets/a]":                          "3:15 without wildcards",
		rule + "service_accounts: [a@*.iam.gserviceaccount.com]":          "3:24 without wildcards",
		rule + "networks: ['*:r:db']":                                     "3:16 without wildcards",
		rule + "registries: [caddy]":                                      "3:18 a host and a path",
		rule + "registries: [https://gcr.io]":                             "3:18 no scheme",
		rule + "runtime_account: previews":                                "3:22 must be an address",
		rule + "runtime_account: 1-compute@developer.gserviceaccount.com": "3:22 default compute account",
		rule + "max_instances: 0":                                         "3:20 from 1 to",
	} {
		_, err := ParsePolicy("policy.yaml", []byte(text))
		wantProblems(t, err, want)
	}
}

func TestPolicyBoundsNames(t *testing.T) {
	for _, test := range []struct {
		rule, setting   string
		allowed, denied []string
	}{
		{"", "secrets: {A: X}", nil, []string{"a"}},
		{"", "service_account: X", nil, []string{"a"}},
		{"", "vpc: {network: X}", nil, []string{"a"}},
		{"secrets: [preview-*]", "secrets: {A: X}",
			[]string{"preview-a:2", "projects/acme-previews/secrets/preview-a", "projects/123456789012/secrets/preview-a"},
			[]string{"prod-key", "prod:preview-a", "projects/prod/secrets/preview-a"}},
		{"secrets: ['**']", "secrets: {A: X}", []string{"a"}, []string{"projects/prod/secrets/a"}},
		{"secrets: [projects/shared/secrets/*]", "secrets: {A: X}", []string{"projects/shared/secrets/a"},
			[]string{"a", "projects/shared2/secrets/a"}},
		{"service_accounts: ['*']", "service_account: X",
			[]string{"a", "a@acme-previews.iam.gserviceaccount.com"},
			[]string{"a@prod.iam.gserviceaccount.com", "123456789012-compute@developer.gserviceaccount.com",
				"acme-previews@appspot.gserviceaccount.com"}},
		{"service_accounts: [svc-*@uat.iam.gserviceaccount.com]", "service_account: X",
			[]string{"svc-a@uat.iam.gserviceaccount.com"}, []string{"svc-a", "admin@uat.iam.gserviceaccount.com"}},
		{"networks: [acme-*]", "cloud_sql: X", []string{"acme-previews:eu:acme-db"},
			[]string{"acme-prod:eu:acme-db", "acme-previews:eu:db"}},
		{"networks: ['data:us-*:db']", "cloud_sql: X", []string{"data:us-east1:db"},
			[]string{"data:eu:db", "acme-previews:us-east1:db"}},
		{"networks: [acme-*]", "vpc: {X}",
			[]string{"connector: acme-a", "network: acme-a, subnet: any", "subnet: acme-a"},
			[]string{"connector: projects/prod/locations/l/connectors/acme-a", "subnet: any",
				"network: acme-a, subnet: projects/prod/regions/r/subnetworks/acme-a"}},
		{"networks: [projects/host/global/networks/a]", "vpc: {X}",
			[]string{"network: projects/host/global/networks/a, subnet: projects/host/regions/r/subnetworks/s"},
			[]string{"network: a", "connector: projects/host/locations/l/connectors/a"}},
		{"", "image: X",
			[]string{"caddy", "ghcr.io/a/b", "gcr.io/a/b", "asia.gcr.io/a/b", "europe-west1-docker.pkg.dev/a/b/c"},
			[]string{"quay.io/a/b", "evilgcr.io/a/b", "gcr.io.evil.test/a/b", "evil.test/us-docker.pkg.dev/a",
				"gcr.io:8080/a/b"}},
		{"registries: ['*-docker.pkg.dev/acme/**', docker.io/library/*, quay.io]", "image: X",
			[]string{"us-docker.pkg.dev/acme/a/b:1", "caddy:2", "quay.io/a/b"},
			[]string{"us-docker.pkg.dev/acme2/a/b", "evil.test/us-docker.pkg.dev/acme/a", "someone/caddy", "ghcr.io/a/b"}},
		{"registries: []", "image: X", nil, []string{"caddy"}},
	} {
		render := func(name string) error {
			setting := strings.Replace(test.setting, "X", name, 1)
			text := serviceWith(setting)
			if strings.HasPrefix(setting, "image") {
				text = "services:\n  web:\n    " + setting
			}
			_, err := mustParse(t, text).Render(targetUnder(t, test.rule))
			return err
		}
		for _, name := range test.allowed {
			if err := render(name); err != nil {
				t.Errorf("%q refuses %s: %v", test.rule, name, err)
			}
		}
		for _, name := range test.denied {
			if err := render(name); err == nil || !strings.Contains(err.Error(), "the policy does not allow") {
				t.Errorf("%q with %s gives %v", test.rule, name, err)
			}
		}
	}
}

func TestPolicyProblemsComeTogether(t *testing.T) {
	f := mustParse(t,
		serviceWith("cpu: 4", "memory: 8Gi", "max_instances: 4", "access: public", "secrets: {KEY: prod-key}")+"ttl: 31d")
	_, err := f.Render(targetUnder(t, "public: false"))
	wantProblems(t, err, "4:10 max_cpu of 2", "5:13 max_memory of 4Gi", "6:20 max_instances of 3",
		"7:13 does not allow public", `8:20 "prod-key"`, "9:6 ttl is 31d, above the policy's max_ttl of 30d")

	_, err = f.Render(Target{})
	wantProblems(t, err, "4:10 max_cpu of 2", "5:13 max_memory of 4Gi", "6:20 max_instances of 3", "8:20 secrets",
		"9:6 max_ttl of 30d")

	_, err = f.Render(targetUnder(t, "max_cpu: 4", "max_memory: 8Gi", "max_instances: 4", "max_ttl: 31d",
		"secrets: prod-key"))
	wantProblems(t, err)

	_, err = mustParse(t, serviceWith("min_instances: 2")).Render(targetUnder(t, "max_cpu: 500m", "max_instances: 1"))
	wantProblems(t, err, "2:3 cpu is 1, above the policy's max_cpu of 0.5", "4:20 min_instances is 2")
}
