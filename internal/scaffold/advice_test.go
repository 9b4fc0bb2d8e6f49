package scaffold

import (
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestEachPlaceholderGetsANote(t *testing.T) {
	for container, want := range map[string][]string{
		`args: ["--db=${PROJECT}:${REGION}:main", plain]`: {"args ${PROJECT}, ${REGION}"},
		`env: [{name: A, value: "{{ .Values.a }}"}, {name: B, value: gs://$_BUCKET}, {name: C, value: c}]`: {
			"env.A {{ .Values.a }}", "env.B $_BUCKET",
		},
		`env: [{name: A, value: <YOUR_ZONE>}, {name: B, value: __ZONE__}]`: {"env.A <YOUR_ZONE>", "env.B __ZONE__"},
		`startupProbe: {httpGet: {path: "/${BASE}/up"}}`:                   {"startup_probe.http.path ${BASE}"},

		`command: [sh, -c, "serve $MODE ${PORT:-80} $ZONE"], env: [{name: MODE, value: a}]`: {"command $ZONE"},
		`env: [{name: A, value: "costs $5 <b>now</b>"}, {name: B, value: '{"a":{"b":1}}'}]`: nil,
	} {
		var got []string
		for _, note := range convert(t, knative("web", container)).Notes {
			if found, _, ok := strings.Cut(note.Text, " looks like a placeholder"); ok {
				got = append(got, note.Subject+" "+found)
			}
		}
		equal(t, got, want)
	}
}

func TestHalfACPUKeepsTheSourcesConcurrency(t *testing.T) {
	const half, api = "resources: {limits: {cpu: 500m}}", "{name: api, image: ghcr.io/acme/api}"
	taking := func(number, source string) string {
		return strings.Replace(source, "spec: {containers:", "spec: {containerConcurrency: "+number+", containers:", 1)
	}
	for _, c := range []struct {
		source string
		want   int32
		noted  bool
	}{
		{pod("", half, api, ""), 80, false},
		{taking("20", pod("", half, api, "")), 20, false},
		{pod("", "", api, ""), 0, false},
		{knative("web", half), 1, false}, // Cloud Run's own default is 1 here.
		{taking("80", knative("web", half)), 1, true},
	} {
		d := convert(t, c.source)
		equal(t, deployed(t, d).Concurrency, c.want)
		equal(t, slices.Contains(subjects(d, true), "concurrency"), c.noted)
	}
}

func TestASidecarKeepsPORTAndWaitsForTheMainContainer(t *testing.T) {
	d := convert(t, pod(`{"api":["app"]}`, "", `{name: api, image: ghcr.io/acme/api,
  env: [{name: PORT, value: 7000}], startupProbe: {tcpSocket: {port: 7000}}}`, ""))
	got := deployed(t, d)
	equal(t, got.Sidecars[0].Env, []spec.EnvVar{{Name: "PORT", Value: "7000"}})
	equal(t, got.Sidecars[0].DependsOn, []string{spec.MainContainer})
	equal(t, got.DependsOn, nil)
	equal(t, subjects(d, true), nil)
}
