package spec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestThroughLauncher(t *testing.T) {
	for _, test := range []struct{ command, args, wantCommand, wantArgs string }{
		{"npm run", "start", "/cnb/lifecycle/launcher", "-- npm run start"},
		{"", "--verbose", "", "--verbose"},
		{"launcher", "npm start", "launcher", "npm start"},
		{"/cnb/process/worker", "", "/cnb/process/worker", ""},
	} {
		command, args := spec.ThroughLauncher(strings.Fields(test.command), strings.Fields(test.args))
		if !slices.Equal(command, strings.Fields(test.wantCommand)) || !slices.Equal(args, strings.Fields(test.wantArgs)) {
			t.Errorf("%+v: got %q %q", test, command, args)
		}
	}
}
