package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	testSHA     = "0123456789abcdef0123456789abcdef01234567"
	testAccount = "runtime@acme-previews.iam.gserviceaccount.com"
	// oneService is three lines, so that a setting added to it is on line 4.
	oneService = "services:\n  backend:\n    image: caddy:2\n"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// serviceWith returns oneService with the settings added, one on each line.
func serviceWith(settings ...string) string {
	return oneService + "    " + strings.Join(settings, "\n    ") + "\n"
}

func mustParse(t testing.TB, text string) *File {
	t.Helper()
	f, err := Parse("preview.yaml", []byte(text))
	if err != nil {
		t.Fatalf("Parse:\n%v", err)
	}
	return f
}

func mustParsePolicy(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := ParsePolicy("policy.yaml", []byte(text))
	if err != nil {
		t.Fatalf("ParsePolicy:\n%v", err)
	}
	return p
}

func mustRender(t testing.TB, text string, target Target) Plan {
	t.Helper()
	plan, err := mustParse(t, text).Render(target)
	if err != nil {
		t.Fatalf("Render:\n%v", err)
	}
	return plan
}

// targetUnder returns a pull request whose rule has the given settings.
func targetUnder(t testing.TB, settings ...string) Target {
	t.Helper()
	policy := mustParsePolicy(t, "rules:\n  - repositories: [acme/*]\n    "+strings.Join(settings, "\n    "))
	return Target{
		Project: "acme-previews", ProjectNumber: "123456789012", Region: "us-central1",
		Rule: policy.Rule("acme/Shop"), Account: testAccount, Private: true,
		SHA: testSHA, Repo: "acme/Shop", Branch: "Fix/#12", ID: "r7_69", Number: 69,
		URLs: map[string]string{"backend": "https://backend.test", "web": "https://web.test"},
	}
}

func sampleTarget(t testing.TB) Target {
	t.Helper()
	target := targetUnder(t)
	target.Rule = mustParsePolicy(t, readFile(t, "testdata/policy.yaml")).Rule(target.Repo)
	return target
}

// wantProblems checks every problem, in order, against "LINE:COLUMN part of the cause".
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	got, _ := errors.AsType[Problems](err)
	if len(got) != len(want) || (err == nil) != (len(want) == 0) {
		t.Fatalf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
	for i, p := range got {
		at, cause, _ := strings.Cut(want[i], " ")
		if fmt.Sprintf("%d:%d", p.Line, p.Column) != at || !strings.Contains(p.Cause, cause) {
			t.Errorf("got  %v\nwant %s", p, want[i])
		}
	}
}

func defaultSpec() spec.Service {
	return spec.Service{
		Image: "docker.io/library/caddy:2", MilliCPU: 1000, MemoryBytes: 512 << 20, CPUIdle: true,
		MaxInstances: 2, Ingress: spec.IngressAll, Access: spec.AccessPrivate, Account: testAccount,
	}
}

func samplePlan() Plan {
	web := defaultSpec()
	web.Env = []spec.EnvVar{{Name: "API", Value: "https://backend.test/v1"}}
	backend := spec.Service{
		Image: "us-docker.pkg.dev/acme/app/backend:" + testSHA, Port: 5000,
		Command: []string{"/app/server"}, Args: []string{"--retries", "007", "--self=https://backend.test"},
		Env: []spec.EnvVar{
			{Name: "API_KEY", Secret: "preview-key", Version: "3"},
			{Name: "DATABASE", Value: "app_r7_69"},
			{Name: "DB_PASSWORD", Secret: "preview-db-password", Version: "latest"},
			{Name: "DEBUG", Value: "no"},
			{Name: "GREETING", Value: "Grüße"},
			{Name: "VERSION", Value: "1.10"},
		},
		MilliCPU: 2000, MemoryBytes: 1 << 30, CPUBoost: true, Concurrency: 40, Timeout: 90 * time.Second,
		MinInstances: 1, MaxInstances: 3, Ingress: spec.IngressLoadBalancer, Access: spec.AccessIAP,
		StartupProbe: &spec.Probe{
			Kind: spec.ProbeHTTP, Port: 5001, Path: "/ready",
			Headers:      []spec.Header{{Name: "Accept", Value: "text/plain"}, {Name: "X-Pull", Value: "69"}},
			InitialDelay: 2 * time.Second, Timeout: 3 * time.Second, Period: 30 * time.Second, FailureThreshold: 4,
		},
		LivenessProbe: &spec.Probe{Kind: spec.ProbeGRPC},
		Account:       "svc-api@acme-uat.iam.gserviceaccount.com",
		VPC: &spec.VPC{
			Connector: "projects/acme-previews/locations/us-central1/connectors/acme-svpc", Egress: spec.EgressAll,
		},
		CloudSQL: []string{"acme-previews:us-central1:acme-db"},
	}
	return Plan{
		Primary:  "web",
		TTL:      36 * time.Hour,
		Services: []Planned{{Name: "backend", Spec: backend}, {Name: "web", Spec: web, Refers: []string{"backend"}}},
	}
}

func TestRenderSettings(t *testing.T) {
	type S = spec.Service
	target := targetUnder(t)
	target.NoPolicy = true
	for settings, change := range map[string]func(*S){
		"env:":                          func(*S) {},
		"cpu: 0.5":                      func(s *S) { s.MilliCPU, s.Concurrency = 500, 1 },
		"cpu: 80m":                      func(s *S) { s.MilliCPU, s.Concurrency = 80, 1 },
		"cpu: 8\n    memory: 32Gi":      func(s *S) { s.MilliCPU, s.MemoryBytes = 8000, 32<<30 },
		"memory: 1G":                    func(s *S) { s.MemoryBytes = 1e9 },
		"port: 010":                     func(s *S) { s.Port = 10 },
		"max_instances: 50":             func(s *S) { s.MaxInstances = 50 },
		"args: ['', null, !!float 1e3]": func(s *S) { s.Args = []string{"", "null", "1e3"} },
		"startup_probe: {http: {}}":     func(s *S) { s.StartupProbe = &spec.Probe{Kind: spec.ProbeHTTP} },
		"startup_probe:\n      http:":   func(s *S) { s.StartupProbe = &spec.Probe{Kind: spec.ProbeHTTP} },
		"startup_probe: {tcp: {port: 81}, period: 240, failure_threshold: 1}": func(s *S) {
			s.StartupProbe = &spec.Probe{Kind: spec.ProbeTCP, Port: 81, Period: 4 * time.Minute, FailureThreshold: 1}
		},
		"liveness_probe: {grpc: {port: 9, service: a.B}, period: 1h}": func(s *S) {
			s.LivenessProbe = &spec.Probe{Kind: spec.ProbeGRPC, Port: 9, GRPCService: "a.B", Period: time.Hour}
		},
		"env:\n      A:\n      B: ~\n      C: $HOME $${sha} ${short_sha} ${repo} ${branch}": func(s *S) {
			s.Env = []spec.EnvVar{{Name: "A"}, {Name: "B", Value: "~"}, {Name: "C", Value: "$HOME ${sha} 0123456 Shop Fix/#12"}}
		},
		"env: {<<: [{A: first, null: kept}, {A: second, B: lost}], B: own}": func(s *S) {
			s.Env = []spec.EnvVar{{Name: "A", Value: "first"}, {Name: "B", Value: "own"}, {Name: "null", Value: "kept"}}
		},
		"secrets: {A: projects/other/secrets/a/versions/2, B: projects/123456789012/secrets/b:live, C: " +
			"projects/other/secrets/versions}": func(s *S) {
			s.Env = []spec.EnvVar{
				{Name: "A", Secret: "projects/other/secrets/a", Version: "2"},
				{Name: "B", Secret: "b", Version: "live"},
				{Name: "C", Secret: "projects/other/secrets/versions", Version: "latest"},
			}
		},
		"service_account: pr-${pr}": func(s *S) { s.Account = "pr-69@acme-previews.iam.gserviceaccount.com" },
		"vpc: {network: net, subnet: projects/host/regions/us-east1/subnetworks/sub}": func(s *S) {
			s.VPC = &spec.VPC{
				Network: "net", Subnet: "projects/host/regions/us-east1/subnetworks/sub", Egress: spec.EgressPrivateRanges,
			}
		},
		"cloud_sql: [p:r:b, example.com:p:r:a, p:r:b]": func(s *S) { s.CloudSQL = []string{"example.com:p:r:a", "p:r:b"} },
	} {
		t.Run(settings, func(t *testing.T) {
			want := defaultSpec()
			change(&want)
			if diff := cmp.Diff(want, mustRender(t, serviceWith(settings), target).Services[0].Spec); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestRenderImage(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for _, test := range []struct {
		image, want string
		moving      bool
	}{
		{"caddy", "docker.io/library/caddy:latest", false},
		{"index.docker.io/acme/web:1", "docker.io/acme/web:1", false},
		{"GHCR.io/acme/${repo}:${branch}", "ghcr.io/acme/shop:Fix-12", true},
		{"eu.gcr.io/acme/web:pr-${pr}", "eu.gcr.io/acme/web:pr-69", true},
		{"gcr.io/acme/web:${id}", "gcr.io/acme/web:r7_69", true},
		{"gcr.io/acme/web:${pr}-${short_sha}", "gcr.io/acme/web:69-0123456", false},
		{"gcr.io/acme/web:${pr}" + digest, "gcr.io/acme/web" + digest, false},
	} {
		got := mustRender(t, "services:\n  web:\n    image: "+test.image, targetUnder(t)).Services[0]
		if got.Spec.Image != test.want || got.MovingTag != test.moving {
			t.Errorf("%s gives %s, moving %t; want %s, %t", test.image, got.Spec.Image, got.MovingTag, test.want, test.moving)
		}
	}
}

func TestRenderChecksValuesAfterSubstitution(t *testing.T) {
	for _, test := range []struct{ branch, file, want string }{
		{strings.Repeat("b", 129), "services:\n  web:\n    image: caddy:${branch}", "3:12 is not a valid reference"},
		{"#1", "services:\n  web:\n    image: caddy:${branch}", "3:12 starts with a dot or a hyphen"},
		{"prod-key", serviceWith("secrets:", "  A: ${branch}"), `5:10 does not allow "prod-key"`},
		{"projects/prod/secrets/preview-a", serviceWith("secrets:", "  A: ${branch}"), "5:10 does not allow"},
		{"a/../b", serviceWith("secrets:", "  A: preview-${branch}"), `5:10 becomes "preview-a/../b"`},
		{"a@prod.iam.gserviceaccount.com", serviceWith("service_account: svc-${branch}"), "4:22 does not allow"},
		{strings.Repeat("b", 200), serviceWith("args:", "- "+strings.Repeat("${branch}", 200)), "5:7 32768 bytes once"},
	} {
		target := sampleTarget(t)
		target.Branch = test.branch
		_, err := mustParse(t, test.file).Render(target)
		wantProblems(t, err, test.want)
	}
}

func TestRenderAccessAndLogsFollowTheRepository(t *testing.T) {
	for _, test := range []struct {
		private bool
		rule    string
		want    spec.Access
	}{
		{false, "public: true", spec.AccessPublic},
		{false, "public: false", spec.AccessPrivate},
		{true, "public: true", spec.AccessPrivate},
	} {
		target := targetUnder(t, test.rule)
		target.Private = test.private
		plan := mustRender(t, oneService, target)
		if got := plan.Services[0].Spec.Access; got != test.want || plan.Logs != test.private {
			t.Errorf("%+v: access is %s and logs %t", test, got, plan.Logs)
		}
	}
}

func TestRenderLowersDefaultsToTheRule(t *testing.T) {
	target := targetUnder(t, "max_instances: 1", "max_ttl: 2d")
	if plan := mustRender(t, oneService, target); plan.TTL != 2*day || plan.Services[0].Spec.MaxInstances != 1 {
		t.Errorf("under the rule: %+v", plan)
	}
	target.NoPolicy = true
	if plan := mustRender(t, oneService, target); plan.TTL != 7*day || plan.Services[0].Spec.MaxInstances != 2 {
		t.Errorf("with no policy: %+v", plan)
	}
	if plan := mustRender(t, oneService+"ttl: 90d", target); plan.TTL != 90*day {
		t.Errorf("with no policy, 90d gives %v", plan.TTL)
	}
}

func TestRenderGivesAForkNothingOfTheProject(t *testing.T) {
	target := targetUnder(t)
	target.Fork = true
	want := samplePlan()
	backend := &want.Services[0].Spec
	backend.Account, backend.VPC, backend.CloudSQL = testAccount, nil, nil
	backend.Env = append(backend.Env[1:2], backend.Env[3:]...)
	if diff := cmp.Diff(want, mustRender(t, readFile(t, "testdata/preview.yaml"), target)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestRenderListsOtherServicesOnce(t *testing.T) {
	text := serviceWith(
		`args: ["${services.web.url}", "${services.backend.url}", "${services.web.url}", "$${services.db.url}"]`,
		`startup_probe: {http: {headers: {Origin: "${services.admin.url}"}}}`) +
		"  web: {image: caddy}\n  admin: {image: caddy}\n  db: {image: caddy}\n"
	if diff := cmp.Diff([]string{"admin", "web"}, mustRender(t, text, targetUnder(t)).Services[0].Refers); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestChangingAPlanLeavesTheFileAlone(t *testing.T) {
	f, target := mustParse(t, readFile(t, "testdata/preview.yaml")), sampleTarget(t)
	for range 2 {
		plan, err := f.Render(target)
		if diff := cmp.Diff(samplePlan(), plan); err != nil || diff != "" {
			t.Fatalf("error %v, -want +got:\n%s", err, diff)
		}
		s := plan.Services[0].Spec
		s.Args[0], s.Env[0].Name, s.CloudSQL[0], s.StartupProbe.Headers[0].Name, s.VPC.Egress = "", "", "", "", ""
		plan.Services[1].Refers[0] = ""
	}
}

func BenchmarkRender(b *testing.B) {
	for name, text := range map[string]string{
		"minimal": "services:\n  backend:\n    image: us-docker.pkg.dev/acme/app/backend:${sha}\n",
		"sample":  readFile(b, "testdata/preview.yaml"),
	} {
		f, target := mustParse(b, text), sampleTarget(b)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := f.Render(target); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
