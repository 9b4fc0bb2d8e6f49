package config

import (
	"slices"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestRenderWorkers(t *testing.T) {
	text := serviceWith("command: ./app", "args: serve", "env: {A: a, B: b}", "secrets: {KEY: preview-key}",
		"secret_files: {/keys/a: preview-a}", "volumes: {v: {}}", "mounts: {/v: v}",
		"sidecars: {queue: {image: redis, port: 6379}}",
		"workers: {jobs: {args: work, env: {B: own, PORT: 1}, secrets: {C: {generate: true}}}}")
	plan := mustRender(t, text, targetUnder(t, "secrets: [preview-*]"))
	service := plan.Services[0]
	wantEqual(t, "workers", service.Workers, []string{"jobs"})
	wantEqual(t, "cpu_idle", service.Spec.CPUIdle, false)
	wantEqual(t, "the service's dependencies", service.Spec.DependsOn, []string{"queue"})
	wantEqual(t, "worker", service.Spec.Sidecars[0], spec.Sidecar{
		Name: "jobs", Image: "docker.io/library/caddy:2", Command: []string{"./app"}, Args: []string{"work"},
		Env: []spec.EnvVar{
			{Name: "A", Value: "a"}, {Name: "B", Value: "own"},
			{Name: "C", Secret: spec.OwnSecretPrefix + plan.Secrets[0].Role, Version: spec.OwnSecretVersion},
			{Name: "KEY", Secret: "preview-key", Version: "latest"}, {Name: "PORT", Value: "1"},
		},
		Files:    []spec.SecretFile{{Path: "/keys/a", Secret: "preview-a", Version: "latest"}},
		MilliCPU: 500, MemoryBytes: 512 << 20,
		Mounts: []spec.Mount{{Path: "/v", Volume: "v"}}, DependsOn: []string{"queue"},
	})

	fork := targetUnder(t)
	fork.Fork = true
	secrets := mustRender(t, text, fork).Services[0].Spec.Secrets()
	wantEqual(t, "a fork's secrets", secrets, []string{spec.OwnSecretPrefix + plan.Secrets[0].Role})
}

func TestWorkerSizeDefaultsToALegalPair(t *testing.T) {
	for _, test := range []struct {
		service, worker string
		want            [2]int64
	}{
		{"1Gi", "", [2]int64{500, 1 << 30}},
		{"2Gi", "", [2]int64{500, 1 << 30}},
		{"2Gi", "cpu: 1", [2]int64{1000, 2 << 30}},
		{"1Gi", "cpu: 0.25", [2]int64{250, 512 << 20}},
		{"1Gi", "cpu: 4", [2]int64{4000, 2 << 30}},
		{"1Gi", "memory: 2Gi", [2]int64{1000, 2 << 30}},
		{"1Gi", "memory: 9Gi", [2]int64{4000, 9 << 30}},
	} {
		text := serviceWith("memory: "+test.service, "workers: {w: {command: a, "+test.worker+"}}")
		worker := mustRender(t, text, Target{NoPolicy: true}).Services[0].Spec.Sidecars[0]
		wantEqual(t, text, [2]int64{worker.MilliCPU, worker.MemoryBytes}, test.want)
	}
}

func TestWorkersAndSidecarBuildsAreReferences(t *testing.T) {
	for _, setting := range []string{
		`workers: {w: {command: "poll ${services.web.url}"}}`,
		`sidecars: {a: {build: {args: {A: "${services.web.host}"}}}}`,
	} {
		plan := mustRender(t, serviceWith(setting)+"  web: {image: caddy}", targetUnder(t))
		wantEqual(t, setting, plan.Services[0].Refers, []string{"web"})
	}
}

func TestWorkerGetsTheDatabaseSocket(t *testing.T) {
	target := targetUnder(t)
	target.Rule.Database = &spec.DatabaseServer{Instance: "p:r:i"}
	plan := mustRender(t, withDatabase("workers: {w: {command: a, secrets: {A: {database: main}}}}"), target)
	wantEqual(t, "sockets", plan.Services[0].Spec.CloudSQL, []string{"p:r:i"})
}

func TestWorkersTakeTheGuardsRoom(t *testing.T) {
	target := targetUnder(t, "max_cpu: 8", "max_memory: 32Gi")
	target.Gateway = testGateway
	for workers, want := range map[int]bool{8: false, 9: true} {
		plan := mustRender(t, serviceWith("workers: {"+repeat(workers, "w%d: {command: a}, ")+"}"), target)
		wantEqual(t, "no room", plan.Services[0].NoRoom, want)
	}
}

func TestPolicyBoundsWorkers(t *testing.T) {
	for _, test := range [][]string{
		{"workers: {w: {command: a, secrets: {A: prod}}}", `4:44 "prod"`},
		{"workers: {w: {command: a, cpu: 2}}", "2:3 cpu is 3 with the workers"},
		{"workers: {w: {command: a, env: {A: a}}}\n    env: {" + repeat(1000, "V%d: a, ") + "}", "4:15 1000 variables"},
	} {
		_, err := mustParse(t, serviceWith(test[0])).Render(targetUnder(t, "secrets: [preview-*]"))
		wantProblems(t, err, test[1:]...)
	}
}

func TestConcurrencyFollowsTheInstancesCPU(t *testing.T) {
	settings := []string{"cpu: 0.5", "sidecars: {app: {image: a1, cpu: 1}}"}
	for setting, want := range map[string]int32{"": 1, "concurrency: 80": 80} {
		plan := mustRender(t, serviceWith(append(slices.Clone(settings), setting)...), targetUnder(t))
		wantEqual(t, setting, plan.Services[0].Spec.Concurrency, want)
	}
}

func TestParseRefusesBadWorkers(t *testing.T) {
	const worker = "workers: {w: {command: a}}"
	checkParse(t, [][]string{
		{serviceWith("workers: {w: {}}"), "4:15 has no command"},
		{serviceWith("workers: {w: {command: a, image: b}}"), `4:31 unknown key "image" in a worker`},
		{serviceWith("workers: {main: {}, previewbot-guard: {}}"), "4:15 uses itself", "4:25 uses itself"},
		{serviceWith(worker, "sidecars: {w: {image: a1}}"), "4:15 also a sidecar, on line 5"},
		{serviceWith(worker, "cpu_idle: true"), "5:15 would stop the workers"},
		{serviceWith(worker, "cpu: 0.25"), "4:14 have 0.75 and 1Gi"},
		{serviceWith(worker, "cpu: 8", "memory: 4Gi"), "4:14 8.5 CPUs"},
		{serviceWith(worker, "sidecars: {"+repeat(9, "a%d: {image: a1}, ")+"}"), "4:14 11 containers"},
		{serviceWith("workers: {w: {command: a, cpu: 0.5, memory: 2Gi}}"), "4:49 pairs 0.5 CPU with 128Mi to 1Gi"},
		{serviceWith("workers: {w: {command: a, secrets: {A: {database: b}}}}"), "4:55 no database"},
	})
}
