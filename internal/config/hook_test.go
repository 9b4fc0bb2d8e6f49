package config

import (
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

const serviceWithHooks = `services:
  web: {build: .}
  backend:
    image: caddy:2
    command: [app]
    args: [serve]
    cpu: 0.5
    memory: 256Mi
    env: {A: service, C: "${url}"}
    secrets: {B: preview-b}
    secret_files: {/keys/a: preview-a}
    service_account: svc-a
    vpc: {network: acme-net}
    cloud_sql: acme-previews:us:acme-db
hooks:
  setup: {command: [init]}
  migrate: {service: backend, args: [migrate, "${id}"], env: {B: hook}, secrets: {A: preview-admin}, timeout: 1h}
`

func TestRenderHooks(t *testing.T) {
	target := targetUnder(t, "secrets: [preview-*]", "service_accounts: [svc-*]", "networks: [acme-*]")
	setup := PlannedHook{"web", spec.Job{
		Command: []string{"init"}, MilliCPU: 1000, MemoryBytes: 512 << 20, Timeout: 10 * time.Minute, Account: testAccount,
	}}
	migrate := PlannedHook{"backend", spec.Job{
		Image: "docker.io/library/caddy:2", Command: []string{"app"}, Args: []string{"migrate", "r7_69"},
		Env: []spec.EnvVar{{Name: "A", Secret: "preview-admin", Version: "latest"}, {Name: "B", Value: "hook"}, {
			Name: "C", Value: "https://backend.test",
		}},
		Files:    []spec.SecretFile{{Path: "/keys/a", Secret: "preview-a", Version: "latest"}},
		MilliCPU: 1000, MemoryBytes: 512 << 20, Timeout: time.Hour, Account: "svc-a@acme-previews" + accountDomain,
		VPC: &spec.VPC{Network: "acme-net", Egress: spec.EgressPrivateRanges}, CloudSQL: []string{"acme-previews:us:acme-db"},
	}}
	plan := mustRender(t, serviceWithHooks, target)
	wantEqual(t, "hooks", plan.Hooks, map[spec.Hook]PlannedHook{spec.Setup: setup, spec.Migrate: migrate})
	wantEqual(t, "the service's secrets", plan.Services[1].Spec.Secrets(), []string{"preview-b", "preview-a"})
	wantEqual(t, "the default service",
		mustRender(t, serviceWithHooks+"primary: backend", target).Hooks[spec.Setup].Service, "backend")

	target.Only = []string{"backend"}
	wantEqual(t, "without web", mustRender(t, serviceWithHooks, target).Hooks,
		map[spec.Hook]PlannedHook{spec.Migrate: migrate})
	target.Fork = true
	wantEqual(t, "a fork's hooks", mustRender(t, serviceWithHooks, target).Hooks, nil)
}

func TestRenderBoundsHooks(t *testing.T) {
	_, err := mustParse(t, oneService+"hooks: {setup: {args: a, secrets: {A: prod}}}").Render(targetUnder(t))
	wantProblems(t, err, `4:39 does not allow "prod"`)
	// JSON takes six bytes for each of these.
	_, err = mustParse(t,
		serviceWith("env: {A: a"+strings.Repeat("<", 20_000)+"}")+"hooks: {setup: {args: a}}").Render(targetUnder(t))
	wantProblems(t, err, "5:16 limit of 100 KiB")
	_, err = mustParse(t,
		serviceWith("env: {"+repeat(1000, "A%d: a, ")+"}")+"hooks: {setup: {args: a, env: {B: b}}}").Render(targetUnder(t))
	wantProblems(t, err, "5:16 limit of 1000 variables")
}

func TestParseRefusesBadHooks(t *testing.T) {
	checkParse(t, [][]string{
		{oneService + "hooks: {setup: {}}", "4:9 has no command"},
		{oneService + "hooks: {setup: {args: a, service: bakend}}", `4:35 "backend"?`},
		{oneService + "hooks: {setup: {args: a, timeout: 61m}}", "4:35 to 1h"},
		{oneService + "hooks: {setup: {args: a, env: {CLOUD_RUN_JOB: a}}}", "4:32 reserved"},
		{oneService + "hooks: {setup: {args: a b}}", "4:23 not split by a shell"},
	})
}
