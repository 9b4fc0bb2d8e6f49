package spec_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestASidecarsMarksSurviveEveryName(t *testing.T) {
	pathPart := regexp.MustCompile(`^[a-z0-9]+((_|-+)[a-z0-9]+)*$`)
	env, owner := spec.BuildEnv{Account: "b@p"}, spec.Owner{App: 12345678, Repo: 12345678901, Number: 1234567}
	long, seen := strings.Repeat("a", 49), map[string]bool{}
	for _, names := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {long, long + "1"}, {long, long + "2"}} {
		marks := owner.Mark(spec.SidecarRole(names[0], names[1]))
		tag := env.Build(marks, "0123456789a").Name
		if spec.MarksOfPath(tag) != marks || len(tag) > 128 || !pathPart.MatchString(marks.Service) || seen[tag] {
			t.Errorf("%q gives the tag %s", names, tag)
		}
		seen[tag] = true
	}
}
