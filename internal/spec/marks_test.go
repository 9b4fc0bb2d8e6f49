package spec_test

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/previewbot/previewbot/internal/spec"
)

// Live resources carry these marks. If the marks change, the bot no longer recognises those resources.
func TestMarksArePinned(t *testing.T) {
	marks := owner.Mark("backend")
	want := map[string]string{
		"previewbot-marks":   "1",
		"previewbot-app":     "7",
		"previewbot-repo":    "42",
		"previewbot-pr":      "69",
		"previewbot-service": "backend",
	}
	if got := marks.Labels(); !maps.Equal(got, want) {
		t.Errorf("Labels() = %v, want %v", got, want)
	}
	if got, want := marks.Description(), "previewbot marks=1 app=7 repo=42 pr=69"; got != want {
		t.Errorf("Description() = %q, want %q", got, want)
	}
}

func TestMarksAreReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := drawOwner(t)
		if got := spec.MarksOfLabels(o.Mark("web").Labels()); got != o.Mark("web") {
			t.Fatalf("labels give %+v", got)
		}
		if got := spec.MarksOfDescription(o.Mark("").Description()); got != o.Mark("") {
			t.Fatalf("the description gives %+v", got)
		}
	})
}

func TestIncompleteMarksAreAStrangers(t *testing.T) {
	for _, key := range []string{"previewbot-marks", "previewbot-app", "previewbot-repo", "previewbot-pr"} {
		for _, value := range []string{"", "0", "-1", "x", "99999999999999999999"} {
			labels := owner.Mark("web").Labels()
			labels[key] = value
			if got := spec.MarksOfLabels(labels); got != (spec.Marks{}) {
				t.Errorf("%s=%q gives %+v, want none", key, value, got)
			}
		}
	}
	for _, text := range []string{
		"", "CI deployer", "previewbot marks=1 app=7 repo=42", "previewbot marks=1 app=0 repo=42 pr=69",
	} {
		if got := spec.MarksOfDescription(text); got != (spec.Marks{}) {
			t.Errorf("%q gives %+v, want none", text, got)
		}
	}
}
