package spec

import (
	"slices"
	"strings"
)

// launcher is the program in a buildpack image that sets up PATH and the rest of
// the environment, and then runs a command.
const launcher = "/cnb/lifecycle/launcher"

// ThroughLauncher returns the command and arguments with which a buildpack image
// runs a command. An empty command keeps the image's own entry point, which
// already is the launcher.
func ThroughLauncher(command, args []string) (newCommand, newArgs []string) {
	if len(command) == 0 || command[0] == "launcher" || strings.HasPrefix(command[0], "/cnb/") {
		return command, args
	}
	// After "--" the launcher runs the command directly, with no shell.
	return []string{launcher}, slices.Concat([]string{"--"}, command, args)
}
