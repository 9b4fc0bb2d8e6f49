package gcp

import (
	"testing"

	"google.golang.org/api/cloudbuild/v1"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestAFailureOutsideTheStepsIsNotTheAuthors(t *testing.T) {
	for kind, want := range map[string]fault.Cause{
		"USER_BUILD_STEP":     fault.BuildFailed,
		"PUSH_NOT_AUTHORIZED": fault.NoBuilds,
		"PUSH_FAILED":         fault.Unavailable,
		"FETCH_SOURCE_FAILED": fault.Unavailable,
	} {
		build := &cloudbuild.Build{Status: "FAILURE", FailureInfo: &cloudbuild.FailureInfo{Type: kind}}
		if got := liveBuild(spec.Ref{}, build).Cause; got != want {
			t.Errorf("%s has the cause %q, want %q", kind, got, want)
		}
	}
}
