package scaffold

import (
	"slices"
	"strings"
	"testing"
)

// running is a Knative service with one container that has this image.
func running(name, image string) string {
	return strings.Replace(knative(name, ""), "ghcr.io/acme/web", `"`+image+`"`, 1)
}

func TestTheKindOfImageDecidesWhetherToBuild(t *testing.T) {
	for image, want := range map[string]string{
		"storefront": "build: {}",
		"europe-docker.pkg.dev/acme/cloud-run-source-deploy/web:latest": "build: {}",
		"gcr.io/PROJECT_ID/web":     "build: {}",
		"gcr.io/$PROJECT/web":       "build: {}",
		"{{ .Values.image }}":       "build: {}",
		"nginx":                     "image: nginx",
		"caddy:2":                   "image: caddy:2",
		"docker.io/library/ghost:5": "image: docker.io/library/ghost:5",
		"acme/web:3":                "image: acme/web:${sha}",
		"ghcr.io/acme/web:${TAG}":   "image: ghcr.io/acme/web:${sha}",
	} {
		d := convert(t, running("web", image))
		equal(t, string(d.Text), "services:\n  web:\n    "+want+"\n")
		equal(t, strings.Contains(d.Report(), "CI must push"), strings.HasSuffix(want, "${sha}"))
	}
}

func TestGooglesRecordOfASourceDeployIsNotListed(t *testing.T) {
	const image = "europe-docker.pkg.dev/acme/apps/web"
	exported := convert(t, running(`web, annotations: {run.googleapis.com/build-id: "7", `+
		`run.googleapis.com/build-image-uri: `+image+`, run.googleapis.com/build-source-location: "gs://b/web.zip"}`,
		image+"@sha256:"+strings.Repeat("a", 64)))
	live := convertLive(t, `{"buildConfig": {"name": "b", "sourceLocation": "gs://b/web.zip", "imageUri": "`+image+`"},
  "template": {"containers": [{"image": "`+image+`:latest"}]}}`)
	for _, d := range []*Draft{exported, live} {
		equal(t, strings.HasSuffix(string(d.Text), ":\n    build: {}\n"), true)
		equal(t, subjects(d, true), nil)
	}
	function := convertLive(t, `{"buildConfig": {"functionTarget": "hello", "imageUri": "`+image+`"},
  "template": {"containers": [{"image": "`+image+`"}]}}`)
	equal(t, subjects(function, true), []string{"buildConfig.functionTarget"})
}

func TestDifferentImagesGetDifferentBuilds(t *testing.T) {
	const (
		root   = "    build: {}\n"
		webDir = "    build:\n      context: web\n"
		apiDir = "    build:\n      context: api\n"
	)
	for _, c := range []struct{ images, want [3]string }{
		{[3]string{"${WEB}", "${API}", "${API}"}, [3]string{webDir, apiDir, apiDir}},
		{[3]string{"front", "back", "front"}, [3]string{webDir, apiDir, webDir}},
		{[3]string{"${IMAGE}", "${IMAGE}", "caddy:2"}, [3]string{root, root, "    image: caddy:2\n"}},
	} {
		d := convert(t,
			running("web", c.images[0])+"---\n"+running("api", c.images[1])+"---\n"+running("jobs", c.images[2]))
		equal(t, string(d.Text), "services:\n  web:\n"+c.want[0]+"  api:\n"+c.want[1]+"  jobs:\n"+c.want[2])
		equal(t, slices.Contains(subjects(d, false), "build.context"), c.want[0] != root)
	}
}
