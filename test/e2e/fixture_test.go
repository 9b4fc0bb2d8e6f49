package e2e

import (
	"path"
	"strings"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// Most tests open this pull request, which gets this service.
const (
	number    = 69
	backendID = "backend-gh-69"
)

// backend returns a commit with one service, which starts successfully. Each setting is a line of YAML.
func backend(settings ...string) sandbox.Change { return backendThat(fakegoogle.Starts, settings...) }

func backendThat(outcome fakegoogle.Outcome, settings ...string) sandbox.Change {
	return sandbox.Change{
		Config: "services:\n" + entry("backend", settings...),
		Images: sandbox.Images{"backend": {Outcome: outcome}},
	}
}

// entry returns the config of one service, with the image that CI builds for it.
func entry(service string, settings ...string) string {
	lines := append([]string{"  " + service + ":", "image: " + sandbox.ImageRef(service, "${sha}")}, settings...)
	return strings.Join(lines, "\n    ") + "\n"
}

func runURL(id string) string {
	return "https://" + id + "-" + sandbox.ProjectNumber + "." + sandbox.Region + ".run.app"
}

// container returns the container of a service's serving revision.
func (h *harness) container(id string) *runpb.Container {
	h.t.Helper()
	revision := h.Google.Serving(id)
	if revision == nil {
		h.t.Fatalf("%s has no serving revision", id)
	}
	return revision.GetContainers()[0]
}

// revision returns the name of a service's serving revision. A stand-in application answers with that name.
func (h *harness) revision(id string) string { return path.Base(h.Google.Serving(id).GetName()) }

// env gives a variable from Secret Manager as "secret NAME:VERSION".
func env(c *runpb.Container) map[string]string {
	values := map[string]string{}
	for _, v := range c.GetEnv() {
		values[v.GetName()] = v.GetValue()
		if ref := v.GetValueSource().GetSecretKeyRef(); ref != nil {
			values[v.GetName()] = "secret " + ref.GetSecret() + ":" + ref.GetVersion()
		}
	}
	return values
}
