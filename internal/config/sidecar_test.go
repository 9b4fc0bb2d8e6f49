package config

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestRenderSidecars(t *testing.T) {
	text := serviceWith("secret_files: {/keys/new: preview-key, /keys/old: projects/acme-previews/secrets/preview-key:1}",
		"volumes: {data: {size: 64Mi}, tmp: {}}", "mounts: {/tmp: tmp}", "sidecars:",
		"  db: {image: postgres, port: 5432, secrets: {P: preview-db}, mounts: {/data: data}, liveness_probe: {grpc: {}}}",
		`  agent: {image: agent, args: "${url}", cpu: 250m, memory: 128Mi, depends_on: db, `+
			`secret_files: {/keys/a: preview-a}}`)
	want := defaultSpec()
	want.Files = []spec.SecretFile{{Path: "/keys/new", Secret: "preview-key", Version: "latest"}, {
		Path: "/keys/old", Secret: "preview-key", Version: "1",
	}}
	want.Volumes = []spec.Volume{{Name: "data", SizeBytes: 64 << 20}, {Name: "tmp"}}
	want.Mounts = []spec.Mount{{Path: "/tmp", Volume: "tmp"}}
	want.DependsOn = []string{"db"}
	want.Sidecars = []spec.Sidecar{{
		Name:        "agent",
		Image:       "docker.io/library/agent:latest",
		Args:        []string{"https://backend.test"},
		MilliCPU:    250,
		MemoryBytes: 128 << 20,
		DependsOn:   []string{"db"}, Files: []spec.SecretFile{{Path: "/keys/a", Secret: "preview-a", Version: "latest"}},
	}, {
		Name: "db", Image: "docker.io/library/postgres:latest", MilliCPU: 500, MemoryBytes: 512 << 20,
		Env:    []spec.EnvVar{{Name: "P", Secret: "preview-db", Version: "latest"}},
		Mounts: []spec.Mount{{Path: "/data", Volume: "data"}},
		StartupProbe: &spec.Probe{
			Kind: spec.ProbeTCP, Port: 5432, Timeout: time.Second, Period: time.Second, FailureThreshold: 240,
		},
		LivenessProbe: &spec.Probe{Kind: spec.ProbeGRPC, Port: 5432},
	}}
	wantEqual(t, "spec", mustRender(t, text, targetUnder(t, "secrets: [preview-*]")).Services[0].Spec, want)

	fork := targetUnder(t)
	fork.Fork = true
	wantEqual(t, "a fork's secrets", mustRender(t, text, fork).Services[0].Spec.Secrets(), nil)
	wantEqual(t, "an empty depends_on", mustRender(t, text+"    depends_on: []", fork).Services[0].Spec.DependsOn, nil)
}

func TestPolicyBoundsSidecarsAndFiles(t *testing.T) {
	for _, test := range [][]string{
		{"sidecars: {a: {image: evil.test/a}}", "4:27 images from"},
		{"sidecars: {a: {image: a1, secrets: {A: prod}}}", `4:44 "prod"`},
		{"sidecars: {a: {image: a1, secret_files: {/a/b: prod}}}", `4:52 "prod"`},
		{"secret_files: {/a/b: prod}", `4:26 "prod"`},
		{"secret_files: {/a/b: preview-b, /a/c: preview-c}", "4:37 one secret in a folder"},
		{"sidecars: {a: {image: a1, cpu: 1}, b: {image: b1}}", "2:3 cpu is 2.5 with the sidecars"},
		{"sidecars: {a: {image: a1, cpu: 1, memory: 4Gi}}", "2:3 memory is 4608Mi with the sidecars"},
	} {
		_, err := mustParse(t, serviceWith(test[0])).Render(targetUnder(t, "secrets: [preview-*]"))
		wantProblems(t, err, test[1:]...)
	}
}

func TestParseRefusesBadSidecarsAndMounts(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith("sidecars: {a: {}}"), "4:16 has no image"},
		{serviceWith("sidecars: {main: {image: a1}, B: {image: a1}}"), "4:16 uses itself", "4:35 lowercase"},
		{serviceWith("sidecars: {" + repeat(10, "a%d: {image: a1}, ") + "}"), "4:5 the limit is 9"},
		{serviceWith("sidecars: {a: {image: a1, cpu: 8}}"), "4:15 9 CPUs"},
		{serviceWith("sidecars: {a: {image: a1, port: 8080}}"), "4:37 taken by another"},
		{serviceWith("sidecars: {a: {image: a1, startup_probe: {tcp: {}}}}"), "4:46 no default port"},
		{serviceWith("depends_on: db"), "4:17 add it under sidecars"},
		{serviceWith("depends_on: a", "sidecars: {a: {image: a1}}"), "4:17 a port or a startup_probe"},
		{serviceWith("sidecars:", "  a: {image: a1, port: 1, depends_on: b}", "  b: {image: a1, port: 2, depends_on: a}"),
			"5:43 leads back", "6:43 leads back"},
		{serviceWith("volumes: {data: {}}"), "4:15 no container mounts"},
		{serviceWith("volumes: {cloudsql: {}}"), "4:15 uses itself"},
		{serviceWith("volumes: {data: {}}", "mounts: {/a: date}"), `5:14 "data"?`},
		{serviceWith("volumes: {v: {size: 1Gi}}", "mounts: {/a: v}"), "4:25 containers' memory"},
		{serviceWith("volumes: {v: {}}", "mounts: {/a: v}", "secret_files: {/a/b: s}"), "6:20 also in mounts"},
		{serviceWith("mounts: {a: v, /a/../b: v, /proc/a: v, /: v}"), "4:14 must start with /", "4:20 must start with /",
			"4:32 under /dev", "4:44 mounted at /"},
		{serviceWith("secret_files: {/key: s}"), "4:20 cannot be in /"},
	})
}

func TestSidecarStartsAfterTheMainContainer(t *testing.T) {
	settings := []string{"sidecars:", "  a: {image: a1, port: 1, depends_on: main}",
		"  b: {image: a1, port: 2, depends_on: a}",
		"  c: {image: a1, port: 3}", "port: 5000"}
	s := mustRender(t, serviceWith(settings...), Target{NoPolicy: true}).Services[0].Spec
	wantEqual(t, "the service's dependencies", s.DependsOn, []string{"c"})
	wantEqual(t, "the sidecar's dependencies", s.Sidecars[0].DependsOn, []string{"main"})
	wantEqual(t, "probe", s.StartupProbe, spec.PortProbe(5000))

	settings = append(settings, "startup_probe: {http: {}}")
	s = mustRender(t, serviceWith(settings...), Target{NoPolicy: true}).Services[0].Spec
	wantEqual(t, "the file's own probe", s.StartupProbe, &spec.Probe{Kind: spec.ProbeHTTP})

	checkParse(t, [][]string{
		{serviceWith(append(settings, "depends_on: [b, c]")...), `10:17 "b", which waits for main`},
		{serviceWith("depends_on: main"), "4:17 no sidecar of this service"},
	})
}

func TestSidecarMemoryAgainstItsCPU(t *testing.T) {
	file := mustParse(t, serviceWith("sidecars: {a: {image: a1, memory: 2Gi}, b: {image: a1, memory: 1Gi}}"))
	wantProblems(t, file.MismatchedSidecars(), "4:39 pairs 0.5 CPU with 128Mi to 1Gi")
	wantEqual(t, "no sidecars", mustParse(t, oneService).MismatchedSidecars(), nil)
	checkParse(t, [][]string{
		{serviceWith("sidecars: {a: {build: a, memory: 2Gi}}"), "4:38 pairs 0.5 CPU"},
		{serviceWith("sidecars: {a: {image: a1, build: a}}"), "4:38 not both"},
	})
}
