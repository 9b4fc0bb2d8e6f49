package spec_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/previewbot/previewbot/internal/spec"
)

func full() spec.Service {
	return spec.Service{
		Image: "gcr.io/acme/app@sha256:00", Port: 5000, Command: []string{"/app"}, Args: []string{"-v"},
		Env:      []spec.EnvVar{{Name: "A", Value: "<1>"}, {Name: "B", Secret: "db", Version: "2"}},
		MilliCPU: 1000, MemoryBytes: 512 << 20, CPUIdle: true, CPUBoost: true, Concurrency: 10, Timeout: time.Minute,
		MinInstances: 1, MaxInstances: 2, Ingress: spec.IngressAll, Access: spec.AccessPublic,
		StartupProbe: &spec.Probe{
			Kind: spec.ProbeHTTP, Port: 5001, Path: "/ready", Headers: []spec.Header{{Name: "X", Value: "y"}},
			InitialDelay: time.Second, Timeout: 2 * time.Second, Period: 3 * time.Second, FailureThreshold: 4,
		},
		LivenessProbe: &spec.Probe{Kind: spec.ProbeGRPC, GRPCService: "shop"},
		Account:       "run@acme.iam.gserviceaccount.com",
		VPC:           &spec.VPC{Connector: "c", Network: "n", Subnet: "s", Egress: spec.EgressAll},
		CloudSQL:      []string{"acme:us:db"},
	}
}

// Live services carry these hashes. If one changes, an upgrade redeploys every
// preview.
func TestHashIsPinned(t *testing.T) {
	for want, service := range map[string]spec.Service{
		"v1:82c17a7623e09626c777c0829539f949": {Image: "app"},
		"v1:129b4bd548f1a9709978659d1370c8af": full(),
	} {
		if got := spec.Hash(service); got != want {
			t.Errorf("Hash(%s) = %s, want %s", service.Image, got, want)
		}
	}
	if spec.Hash(spec.Service{Args: []string{}, Env: []spec.EnvVar{}}) != spec.Hash(spec.Service{}) {
		t.Error("an empty list hashes differently from none")
	}
}

// stack is full() with sidecars, volumes and files.
func stack() spec.Service {
	s := full()
	s.Files = []spec.SecretFile{{Path: "/keys/a", Secret: "key", Version: "1"}}
	s.Volumes, s.Mounts = []spec.Volume{{Name: "data", SizeBytes: 1 << 20}}, []spec.Mount{{Path: "/data", Volume: "data"}}
	s.DependsOn, s.Audiences = []string{"db"}, []string{"https://gateway.test"}
	s.Sidecars = []spec.Sidecar{{
		Name: "db", Image: "postgres", Command: []string{"run"}, Args: []string{"-v"}, MilliCPU: 500, MemoryBytes: 1 << 28,
		Env:          []spec.EnvVar{{Name: "P", Secret: "password", Version: "1"}},
		Files:        []spec.SecretFile{{Path: "/tls/a", Secret: "tls", Version: "1"}},
		StartupProbe: &spec.Probe{Kind: spec.ProbeTCP, Port: 5432}, LivenessProbe: &spec.Probe{Kind: spec.ProbeGRPC},
		Mounts: []spec.Mount{{Path: "/db", Volume: "data"}}, DependsOn: []string{"proxy"},
	}}
	return s
}

func TestSecretsAreThoseOfEveryContainer(t *testing.T) {
	s := stack()
	if got, want := s.Secrets(), []string{"db", "key", "password", "tls"}; !slices.Equal(got, want) {
		t.Errorf("Secrets = %q, want %q", got, want)
	}
}

func TestAReviewersServiceDriftsUnlessItIsPrivate(t *testing.T) {
	for access, want := range map[spec.Access]string{
		spec.AccessPrivate: "", spec.AccessPublic: "access", spec.AccessIAP: "access",
	} {
		live := &spec.Live{Wanted: spec.Wanted{Spec: spec.Service{Access: access}}, ReadyRevision: "r1"}
		if got := spec.Drift(spec.Service{Access: spec.AccessReviewers}, live); got != want {
			t.Errorf("%s: Drift = %q, want %q", access, got, want)
		}
	}
}

// edits returns, for each setting, ways to change it in stack().
func edits(s *spec.Service) map[string][]func() {
	return map[string][]func(){
		"image": {func() { s.Image += "1" }}, "port": {func() { s.Port++ }},
		"command": {func() { s.Command = nil }}, "args": {func() { s.Args = append(s.Args, "-q") }},
		"env": {func() { s.Env = s.Env[:1] }, func() { s.Env[0].Value = "" }, func() { s.Env[1].Version = "3" }},
		"cpu": {func() { s.MilliCPU *= 2 }}, "memory": {func() { s.MemoryBytes *= 2 }},
		"cpu_idle": {func() { s.CPUIdle = false }}, "cpu_boost": {func() { s.CPUBoost = false }},
		"concurrency": {func() { s.Concurrency++ }}, "timeout": {func() { s.Timeout *= 2 }},
		"min_instances": {func() { s.MinInstances = 0 }}, "max_instances": {func() { s.MaxInstances = 100 }},
		"ingress": {func() { s.Ingress = spec.IngressInternal }}, "access": {func() { s.Access = spec.AccessIAP }},
		"startup_probe": {
			func() { s.StartupProbe = nil }, func() { s.StartupProbe.Kind = spec.ProbeTCP }, func() { s.StartupProbe.Port++ },
			func() { s.StartupProbe.Path = "/" },
			func() { s.StartupProbe.Headers = nil },
			func() { s.StartupProbe.InitialDelay = 0 },
			func() { s.StartupProbe.Timeout *= 2 },
			func() { s.StartupProbe.Period *= 2 },
			func() { s.StartupProbe.FailureThreshold++ },
		},
		"liveness_probe":  {func() { s.LivenessProbe = nil }, func() { s.LivenessProbe.GRPCService = "" }},
		"service_account": {func() { s.Account = "other" }}, "cloud_sql": {func() { s.CloudSQL = nil }},
		"secret_files": {func() { s.Files = nil }, func() { s.Files[0].Version = "2" }},
		"volumes": {
			func() { s.Volumes = nil }, func() { s.Volumes[0].Name = "other" }, func() { s.Volumes[0].SizeBytes++ },
		},
		"mounts": {func() { s.Mounts[0].Path = "/other" }}, "depends_on": {func() { s.DependsOn = nil }},
		"custom audiences": {func() { s.Audiences = nil }},
		"sidecars": {
			func() { s.Sidecars = nil }, func() { s.Sidecars[0].Name = "other" }, func() { s.Sidecars[0].Image = "other" },
			func() { s.Sidecars[0].Command = nil }, func() { s.Sidecars[0].Args = nil }, func() { s.Sidecars[0].Env = nil },
			func() { s.Sidecars[0].Files = nil }, func() { s.Sidecars[0].MilliCPU++ }, func() { s.Sidecars[0].MemoryBytes++ },
			func() { s.Sidecars[0].StartupProbe.Port++ }, func() { s.Sidecars[0].LivenessProbe = nil },
			func() { s.Sidecars[0].Mounts = nil }, func() { s.Sidecars[0].DependsOn = nil },
		},
		"vpc": {
			func() { s.VPC = nil }, func() { s.VPC.Connector = "" }, func() { s.VPC.Network = "m" },
			func() { s.VPC.Subnet = "t" }, func() { s.VPC.Egress = spec.EgressPrivateRanges },
		},
	}
}

func TestEveryEditIsDriftOnceServed(t *testing.T) {
	for setting, ways := range edits(nil) {
		for i := range ways {
			live := &spec.Live{Wanted: spec.Wanted{Spec: stack()}}
			edits(&live.Spec)[setting][i]()
			if got := spec.Drift(stack(), live); got != "" {
				t.Errorf("%s, edit %d: drift in %q before anything served", setting, i, got)
			}
			live.ReadyRevision = "r1"
			if got := spec.Drift(stack(), live); got != setting {
				t.Errorf("%s, edit %d: Drift = %q", setting, i, got)
			}
			if spec.Hash(live.Spec) == spec.Hash(stack()) {
				t.Errorf("%s, edit %d: the hash is unchanged", setting, i)
			}
		}
	}
}

func TestDriftNamesAnEditedSettingOrNothing(t *testing.T) {
	settings := slices.Sorted(maps.Keys(edits(nil)))
	rapid.Check(t, func(t *rapid.T) {
		live := &spec.Live{Wanted: spec.Wanted{Spec: stack()}, ReadyRevision: "r1"}
		edited := rapid.SliceOfNDistinct(rapid.SampledFrom(settings), 0, 4, rapid.ID).Draw(t, "edited")
		for _, setting := range edited {
			rapid.SampledFrom(edits(&live.Spec)[setting]).Draw(t, "way")()
		}
		if got := spec.Drift(stack(), live); !slices.Contains(edited, got) && (got != "" || len(edited) > 0) {
			t.Fatalf("Drift = %q after edits to %q", got, edited)
		}
	})
}

func TestWhatIsLeftToTheServerIsNoDrift(t *testing.T) {
	want := stack()
	want.Port, want.Concurrency, want.Timeout = 0, 0, 0
	want.Ingress, want.Account, want.VPC.Egress = "", "", ""
	want.StartupProbe = nil
	live := &spec.Live{Wanted: spec.Wanted{Spec: stack()}, ReadyRevision: "r1"}
	if got := spec.Drift(want, live); got != "" {
		t.Errorf("Drift = %q, want none", got)
	}
	if live.Altered = true; spec.Drift(want, live) == "" {
		t.Error("pinned traffic is no drift")
	}
}

func TestPin(t *testing.T) {
	for image, want := range map[string]string{
		"gcr.io/a/b": "gcr.io/a/b@d", "gcr.io/a/b:v1": "gcr.io/a/b@d", "gcr.io/a/b:v1@old": "gcr.io/a/b@d",
		"host:5000/b": "host:5000/b@d", "host:5000/b:v1": "host:5000/b@d",
	} {
		if got := spec.Pin(image, "d"); got != want {
			t.Errorf("Pin(%q) = %q, want %q", image, got, want)
		}
	}
}
