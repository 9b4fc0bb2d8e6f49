package config

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestParseTopLevel(t *testing.T) {
	backend, web := Service{Name: "backend"}, Service{Name: "web"}
	for text, want := range map[string]File{
		oneService: {Services: []Service{backend}, Primary: "backend", Wait: true},
		oneService + "ttl: 4s\nidentity: shared": {
			Services: []Service{backend}, Primary: "backend", Wait: true, TTL: 4 * time.Second,
		},
		"services: {web: {image: caddy}, backend: {image: caddy}}": {
			Services: []Service{web, backend}, Primary: "web", Wait: true,
		},
		serviceWith("service_account: own", "cloud_sql: p:r:i") + "identity: per-preview": {
			Services: []Service{backend}, Primary: "backend", Wait: true, PerPreviewIdentity: true,
		},
		readFile(t, "testdata/preview.yaml"): {
			Services: []Service{backend, web}, Primary: "web", TTL: 36 * time.Hour, Logs: new(false),
			When: When{Drafts: true, Bots: []string{"dependabot[bot]"}, Label: "preview", Base: []string{"main"}},
		},
	} {
		if diff := cmp.Diff(&want, mustParse(t, text), cmpopts.IgnoreUnexported(File{}, Service{})); diff != "" {
			t.Errorf("%s\n-want +got:\n%s", text, diff)
		}
	}
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestOrdinaryWaysOfSavingGiveTheSamePlan(t *testing.T) {
	sample := readFile(t, "testdata/preview.yaml")
	edit := func(pairs ...string) string {
		for i := 0; i < len(pairs); i += 2 {
			if !strings.Contains(sample, pairs[i]) {
				t.Fatalf("the sample has no %q", pairs[i])
			}
		}
		return strings.NewReplacer(pairs...).Replace(sample)
	}
	for name, text := range map[string]string{
		"as it is":         sample,
		"byte order mark":  "\ufeff" + sample,
		"UTF-16 LE":        asUTF16(edit("\n", "\r\n"), binary.LittleEndian),
		"UTF-16 BE":        asUTF16(sample, binary.BigEndian),
		"CRLF":             edit("\n", "\r\n"),
		"CR":               edit("\n", "\r"),
		"no last newline":  strings.TrimSpace(sample),
		"trailing space":   edit("\n", " \t\n"),
		"comments":         "# previews\n\n" + edit("\n", " # note\n\n"),
		"document markers": "---\n" + sample + "---\n# nothing\n...\n",
		"wide indentation": edit("  ", "    "),
		"quoted":           edit("5000", `"5000"`, "cpu: 2", "cpu: '2'", "true", `"true"`, "1.10", `"1.10"`, "40", `" 40 "`),
		"units":            edit("1Gi", "1GiB", "cpu: 2", "cpu: 2000m", "90s", "1m30s", "36h", "1d12h"),
		"spaced units":     edit("1Gi", "1024 mi", "cpu: 2", "cpu: 2.0", "90s", "90 s", "36h", "1.5d", "5000", "5000.0"),
		"bare seconds":     edit("30s", "30", "90s", `"90"`),
		"other booleans":   edit("true", "Yes", "false", "OFF"),
		"other case":       edit("load-balancer", "LOAD_BALANCER", "iap", "IAP", "all-traffic", "ALL_TRAFFIC"),
		"member prefix":    edit("svc-api@", "serviceAccount:svc-api@"),
		"single items": edit("[/app/server]", "/app/server",
			"[acme-previews:us-central1:acme-db]", "acme-previews:us-central1:acme-db"),
		"bare protocol": edit("grpc: {}", "grpc:"),
		"full names": edit("caddy:2", "docker.io/library/caddy:2", "preview-key:3",
			"projects/acme-previews/secrets/preview-key/versions/3",
			"acme-svpc", "projects/acme-previews/locations/us-central1/connectors/acme-svpc"),
		"anchors and merges": "x-port: &port 5000\nx-small: &small {cpu: 1, memory: 1Gi}\n" +
			"x-big: &big {<<: *small, cpu: 2, timeout: 1s}\n" +
			edit("5000", "*port", "    cpu: 2\n    memory: 1Gi\n", "    <<: *big\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(samplePlan(), mustRender(t, text, sampleTarget(t))); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

// repeat joins format, filled in with each number below n.
func repeat(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

// checkParse runs a table of tests. Each test is a file, followed by each problem that Parse must
// report.
func checkParse(t *testing.T, tests [][]string) {
	t.Helper()
	for _, test := range tests {
		t.Run(test[1], func(t *testing.T) {
			_, err := Parse("preview.yaml", []byte(test[0]))
			wantProblems(t, err, test[1:]...)
		})
	}
}

func TestParseRefusesBadDocuments(t *testing.T) {
	checkParse(t, [][]string{
		{"", "1:1 is empty"},
		{"# later\n---\n", "1:1 is empty"},
		{"- a", "1:1 must be a mapping"},
		{oneService + "---\nttl: 1d", "5:1 second YAML document"},
		{"services:\n\tweb: {}", "2:1 indent with spaces"},
		{oneService + "\tport: 80", "4:1 indent with spaces"},
		{serviceWith("port: 80", "port: 81", "cpu: 3"), "5:5 already set on line 4", "6:10 Cloud Run offers"},
		{serviceWith("env: {A: ${sha}}"), "4:15 put quotes around"},
		{serviceWith("port 80", "cpu: 1"), "4:5 the colons"},
		{serviceWith(`args: "a`, "cpu: 1"), "4:11 the quotes"},
		{serviceWith("env: {A: caf\xe9 noir}"), "4:18 save it as UTF-8"},
		{serviceWith("<<: *nowhere"), "4:9 no anchor"},
		{serviceWith("port:\u00a080", "cpu: 1"), "4:5 no-break space"},
		{serviceWith("command: npm\u00a0start"), "4:14 no-break space"},
		{"```yaml\n" + oneService + "```", "1:1 Markdown fence"},
		{serviceWith("<<: 3"), "4:9 << takes an alias"},
		{"x-a: &a [*a]", "1:10 inside its own anchor"},
		{"x-a: &a {<<: *a}", "1:14 inside its own anchor"},
		{serviceWith("env:", "  A: {{ b }}"), "5:11 plain text"},
		{serviceWith("env:", "  A: !important"), "5:10 in quotes"},
	})
}

func TestParseRefusesRunawayInput(t *testing.T) {
	laughs := "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	merges := "x-0: &a0 {a: b}\n"
	for i := 1; i < 30; i++ {
		previous := strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9)
		laughs += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, previous)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, previous)
	}
	for _, test := range []struct{ text, want string }{
		{oneService + strings.Repeat("#", MaxBytes), "256 KiB"},
		{strings.Repeat("[", 100_000), "32 levels"},
		{laughs + oneService, "20000 values"},
		{merges + oneService, "20000 values"},
		{"x-a: &a " + strings.Repeat("a", 30_000) + "\n" + serviceWith("args: ["+strings.Repeat("*a,", 999)+"]"), "1 MiB"},
		{"x-a: &a 1." + strings.Repeat("1", 30_000) + "\nx-b: [" + strings.Repeat("*a,", 30_000) + "]", "20000 values"},
		{serviceWith("args: " + strings.Repeat("a", 32769)), "4:11: this value is longer than the limit of 32768 bytes"},
		{strings.Repeat("a:\n", 80_000), "more from here on"},
		{repeat(25_000, "k%d:\n"), "more from here on"},
	} {
		start := time.Now()
		_, err := Parse("preview.yaml", []byte(test.text))
		if err == nil || !strings.Contains(err.Error(), test.want) || time.Since(start) > 20*time.Second {
			t.Errorf("after %v got %.200v, want %s", time.Since(start), err, test.want)
		}
	}
}

func TestParseRefusesWrongKeys(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith("memroy: 1Gi"), `4:5 unknown key "memroy" in a service; did you mean "memory"?`},
		{serviceWith("minInstances: 1", "environment: {}", "colour: red"), `4:5 "min_instances"?`, `5:5 "env"?`,
			"6:5 use image, build"},
		{"servcies:\n  web: {image: caddy}\nprimary: web", `1:1 did you mean "services"?`},
		{"services:\n  web:\n    imgae: caddy", `3:5 did you mean "image"?`},
		{serviceWith("startup_probe: {htpp: {}}", "vpc: {conector: a}"), `4:21 "http"?`, `5:11 "connector"?`},
		{serviceWith("cpu: 4", "memroy: 4Gi", "min_instances: 3", "max_instance: 3"), "5:5 memory", "7:5 max_instances"},
		{oneService + "memory: 1Gi", "4:1 belongs in a service"},
		{serviceWith("ttl: 1d"), "4:5 belongs in the top level"},
		{"common: &c {}\n" + oneService, "1:1 start its name with x-"},
		{"x-c: &c\n  prot: 80\nservices:\n  a: {<<: *c, image: caddy}\n  b: {<<: *c, image: caddy}", `2:3 "port"?`},
		{"ttl: 1d", "1:1 services is missing"},
		{"services:", "1:1 at least one service"},
		{"services:\n  image: caddy\n  port: 80", "2:3 put a name"},
		{"services:\n  web:", "2:3 has no image"},
		{"services:\n  web: caddy", "2:8 must be a mapping"},
		{"services:\n  My_App: {image: caddy}\n  1st: {image: caddy}", "2:3 lowercase", "3:3 starting with a letter"},
		{"services:\n" + repeat(11, "  s%d: {image: caddy}\n"), "12:3 the limit is 10"},
	})
}

func TestParseRefusesWrongValues(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith("port: 0", "concurrency: 1.5", "timeout: 2h"), "4:11 from 1 to 65535", "5:18 whole number",
			"6:14 from 1s to 1h"},
		{serviceWith("port:", "cpu_idle: maybe", "ingress: intrenal"), "4:5 has no value", "5:15 true or false",
			`6:14 did you mean "internal"?`},
		{serviceWith("cpu: 0,5", "memory: 512"), "4:10 number of CPUs", "5:13 with a unit"},
		{serviceWith("cpu: 1.5", "memory: 32Gi"), "4:10 Cloud Run offers"},
		{serviceWith("cpu: 4"), "4:10 memory is 512Mi, but Cloud Run pairs 4 CPU with 2Gi to 16Gi"},
		{serviceWith("memory: 5Gi"), "4:13 128Mi to 4Gi"},
		{serviceWith("cpu: 0.5", "concurrency: 2", "cpu_idle: false"), "5:18 concurrency must be 1", "6:15 at least 1 CPU"},
		{serviceWith("memory: 256Mi", "cpu_idle: false"), "5:15 512Mi"},
		{serviceWith("min_instances: 3"), "4:20 above max_instances of 2"},
		{serviceWith("args: npm start", "command: {a: b}"), "4:11 not split by a shell", "5:14 must be a list"},
		{serviceWith("args: [" + strings.Repeat("a,", 1001) + "]"), "4:11 limit of 1000"},
		{serviceWith("env: {" + repeat(1001, "A%d: a,") + "}"), "4:10 limit of 1000"},
		{serviceWith("env: {PORT: 1, K_SERVICE: a}", "secrets: {X_GOOGLE_A: a}"), "4:11 PORT is set by Cloud Run",
			"4:20 reserved", "5:15 reserved"},
		{serviceWith("env: {A: a}", "secrets: {A: a}"), "5:15 also in env, on line 4"},
		{serviceWith("args:", "- ${shaa}", "- ${HOME}", "- ${{ github.sha }}", "- ${sha", "- ${services.backnd.url}"),
			"5:7 did you mean ${sha}?", "6:7 write $${", "7:7 GitHub Actions", "8:7 never closed",
			`9:7 did you mean "backend"?`},
		{serviceWith("service_account: me@gmail.com", "cloud_sql: [db]"), "4:22 must name a service account",
			"5:17 PROJECT:REGION:INSTANCE"},
		{serviceWith("vpc: {connector: a, network: b}"), "4:5 not both"},
		{serviceWith("vpc: {egress: all-traffic}"), "4:5 needs a connector"},
		{serviceWith("vpc: {connector: a/b}"), "4:22 projects/PROJECT/locations/REGION/connectors/NAME"},
		{serviceWith("startup_probe: {period: 5}", "liveness_probe: {tcp: {}}"), "4:5 needs one of",
			"5:27 no tcp liveness probe"},
		{serviceWith("startup_probe: {http: {}, grpc: {}}"), "4:5 only one of"},
		{serviceWith("startup_probe: {http: {path: ready}, timeout: 11}"), "4:34 must start with /",
			"4:51 longer than the period of 10s"},
		{serviceWith("startup_probe: {http: {}, period: 81}"), "4:39 more than the 240s"},
		{serviceWith("startup_probe: {http: {}, initial_delay: 241, period: 500ms}"), "4:46 from 0s to 240s",
			"4:59 whole seconds"},
		{serviceWith(`startup_probe: {http: {headers: {a b: c, D: "e\nf"}}}`), "4:38 name of a header", "4:49 line break"},
		{oneService + "primary: backnd\nttl: 7\nwhen: {base: ['[a', '{a,b}{c,d}']}", `4:10 did you mean "backend"?`,
			"5:6 with its unit", "6:15 close every", "6:21 one { }"},
		{serviceWith("cloud_sql: [p:r:i]") + "identity: per-preview", "4:16 gets no project roles"},
	})
}

func TestParseRefusesBadImages(t *testing.T) {
	for image, cause := range map[string]string{
		"https://gcr.io/a/web":       "scheme",
		"gcr.io/Acme/web":            "lowercase path",
		"gcr.io/acme/../other/web":   "not a valid reference",
		"gcr.io/acme/web@sha256:abc": "not a valid reference",
		"'caddy:'":                   "not a valid reference",
		"${repo}/web:1":              "host in full",
		"${branch}":                  "only in its tag",
		"gcr.io/acme/${branch}:1":    "only in its tag",
		"caddy:${url}":               "URL variable",
	} {
		_, err := Parse("preview.yaml", []byte("services:\n  web:\n    image: "+image))
		wantProblems(t, err, "3:12 "+cause)
	}
}

func TestProblemsNeverRepeatAnEnvValue(t *testing.T) {
	for _, setting := range []string{
		"env: [A=hunter2]", "env: A=hunter2", "env: {A=hunter2}", "env: {A=hunter2: b}", "env: {A: x,hunter2}",
		"env: {A: [hunter2]}",
		"env: {A: *hunter2}", "env: {A: !hunter2 b}", "env: {PORT: hunter2}", "env: {A: hunter2, A: hunter2}",
		"env: {A: 'hunter2${'}", "env: {A: 'hunter2${x}'}", "env: {A: '${B:-hunter2}'}", `env: {A: "hunter2\0"}`,
		"env: {A: " + strings.Repeat("hunter2", 5000) + "}", "secrets: {A: hunter2!}",
	} {
		_, err := Parse("preview.yaml", []byte(serviceWith(setting)))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40s gives %v", setting, err)
		}
	}
}

func TestProblemsAreCappedAndBrief(t *testing.T) {
	_, err := Parse("a/preview.yaml", []byte(oneService+repeat(60, strings.Repeat("k", 500)+"%d: 1\n")))
	lines := strings.Split(err.Error(), "\n")
	want := "a/preview.yaml:54:1: at least 10 more from here on; fix the first 50 problems to see them"
	if lines[len(lines)-1] != want || len(lines) != MaxProblems+1 {
		t.Errorf("%d lines end with %q, want %q", len(lines), lines[len(lines)-1], want)
	}
	if len(lines[0]) > 250 {
		t.Errorf("too long: %s", lines[0])
	}
}

func BenchmarkParse(b *testing.B) {
	text := readFile(b, "testdata/preview.yaml")
	for b.Loop() {
		mustParse(b, text)
	}
}
