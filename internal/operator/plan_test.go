package operator_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/operator"
)

const sampleConfig = `services:
  backend:
    image: us-docker.pkg.dev/acme/app/backend:${short_sha}
    memory: 1GiB
    ingress: internal
    secrets: {PASSWORD: production-db}
    env:
      GREETING: |
        héllo 🌍
        again
      VERSION: 1.10
  web:
    image: us-docker.pkg.dev/acme/app/web:latest
    env: {API: "${services.backend.url}"}
`

var sample = operator.Sample{Repository: "acme/shop", Project: "acme-previews"}

func plan(t *testing.T, path string, data []byte) []byte {
	t.Helper()
	wanted, err := operator.Plan(path, data, sample)
	if err != nil {
		t.Fatal(err)
	}
	text, err := gcp.ServicesJSON(wanted)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestThePlanIsCloudRunsJSON(t *testing.T) {
	text := plan(t, "preview.yaml", []byte(sampleConfig))
	var compact, indented bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		t.Fatal(err)
	}
	if err := json.Indent(&indented, compact.Bytes(), "", "  "); err != nil || !bytes.Equal(indented.Bytes(), text) {
		t.Errorf("the spacing is not canonical: %v", err)
	}
	for _, want := range []string{
		`[{"name":"projects/acme-previews/locations/us-central1/services/backend-gh-69"`, `/services/web-gh-69"`,
		`"ingress":"INGRESS_TRAFFIC_INTERNAL_ONLY"`, `"type":"TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST"`, `/backend:0123456"`,
		`"memory":"1Gi"`, `"cpuIdle":true`, `"maxInstanceCount":2`, `"value":"1.10"`, `"value":"héllo 🌍\nagain\n"`,
		`"secretKeyRef":{"secret":"production-db","version":"latest"}`,
		`"value":"https://backend-gh-69-123456789012.us-central1.run.app"`,
	} {
		if !strings.Contains(compact.String(), want) {
			t.Errorf("no %s in\n%s", want, text)
		}
	}
}

func TestThePlanIsTheSameHoweverTheFileWasSaved(t *testing.T) {
	const mark = "\ufeff"
	crlf := strings.ReplaceAll(sampleConfig, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder) (data []byte) {
		for _, unit := range utf16.Encode([]rune(mark + crlf)) {
			data = order.AppendUint16(data, unit)
		}
		return data
	}
	want := plan(t, "preview.yaml", []byte(sampleConfig))
	for path, data := range map[string][]byte{
		"again.yml": []byte(sampleConfig), "no-last-newline.yaml": []byte(strings.TrimSpace(sampleConfig)),
		"bom.yaml": []byte(mark + sampleConfig), "crlf.yaml": []byte(crlf), "bom-crlf.yaml": []byte(mark + crlf),
		"utf-16le.yaml": wide(binary.LittleEndian), "utf-16be.yaml": wide(binary.BigEndian),
	} {
		if got := plan(t, path, data); !bytes.Equal(got, want) {
			t.Errorf("%s gives\n%s\nwant\n%s", path, got, want)
		}
	}
}

func TestAPolicyAppliesWhenGiven(t *testing.T) {
	bounded := sample
	var err error
	if bounded.Policy, err = config.ParsePolicy(
		"policy.yaml",
		[]byte("rules: [{repositories: [acme/*], secrets: [preview-*]}]"),
	); err != nil {
		t.Fatal(err)
	}
	if _, err := operator.Plan(
		"a/preview.yaml",
		[]byte(sampleConfig),
		bounded,
	); err == nil ||
		!strings.HasPrefix(err.Error(), "a/preview.yaml:6:") {
		t.Errorf("got %v, want the secret on line 6 refused", err)
	}
}

func TestThePlanOfAFullStackHasOnlyItsServices(t *testing.T) {
	const file = "services: {web: {build: web, paths: web/**, args: '${url}'}}\nhooks: {migrate: {command: migrate}}\n"
	const url = "https://web-gh-69-"
	for _, routes := range []string{"", "routes: {/: web}"} {
		wanted, err := operator.Plan("preview.yaml", []byte(file+routes), sample)
		if err != nil || len(wanted) != 1 {
			t.Fatalf("Plan = %v, %v", wanted, err)
		}
		const image = "us-central1-docker.pkg.dev/acme-previews/previewbot-builds-preview-build/" +
			"m1-app1-repo1-pr69/web:to-be-built"
		if got := wanted[0].Spec; got.Image != image || !strings.HasPrefix(got.Args[0], url) {
			t.Errorf("with %q, the image is %s and the URL %s", routes, got.Image, got.Args[0])
		}
	}
}
