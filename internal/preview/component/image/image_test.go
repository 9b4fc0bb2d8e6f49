package image

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestEachContainerGetsTheLauncherOfItsOwnImage(t *testing.T) {
	work, launcher := []string{"work"}, []string{"/cnb/lifecycle/launcher"}
	want := Want{Workers: []string{"jobs"}, Spec: spec.Service{Image: "r.test/web", Sidecars: []spec.Sidecar{
		{Name: "api", Image: "r.test/api", Command: work}, {Name: "jobs", Image: "r.test/web", Command: work},
		{Name: "queue", Image: "r.test/queue", Command: work},
	}}}
	packed := ledger.Build{Method: ledger.WithBuildpacks}
	got := Pin(want, &ledger.Images{
		Image: ledger.Image{Digest: "sha256:1"}, Sidecars: []ledger.Image{{Digest: "sha256:2"}, {}, {Digest: "sha256:3"}},
		Build: packed, SidecarBuilds: []ledger.SidecarBuild{{Name: "api", Build: packed}},
	})
	if diff := cmp.Diff([]spec.Sidecar{
		{Name: "api", Image: "r.test/api@sha256:2", Command: launcher, Args: []string{"--", "work"}},
		{Name: "jobs", Image: "r.test/web@sha256:1", Command: launcher, Args: []string{"--", "work"}},
		{Name: "queue", Image: "r.test/queue@sha256:3", Command: work},
	}, got.Sidecars); diff != "" {
		t.Error(diff)
	}
}

// Stored recipes and reuse keys were made from this text.
func TestADockerfilesRecipeKeepsItsText(t *testing.T) {
	if got := describeRecipe(spec.Build{Dockerfile: "Dockerfile", Target: "app"}); got != `"Dockerfile" "app" []` {
		t.Error(got)
	}
}
