package config

import (
	"io/fs"
	"path"

	"github.com/previewbot/previewbot/internal/spec"
)

// Checkout is the files of a repository. Paths start at the repository's root.
type Checkout interface {
	Stat(name string) (fs.FileInfo, error)
	// ExposedPort returns the one port that a Dockerfile's image seems to listen on whatever $PORT is, or 0.
	ExposedPort(dockerfile, target string) int
}

// checkSources warns of the paths in a service that a build would not find.
func (w *warner) checkSources(s *serviceSettings) {
	if s.static.given {
		w.checkStatic(&s.static)
	}
	if dockerfile := w.checkContainerSources(&s.containerSettings); dockerfile != "" {
		w.checkPort(s, dockerfile)
	}
	for i := range s.sidecars.value {
		w.checkContainerSources(&s.sidecars.value[i].value)
	}
}

// checkContainerSources returns the path of the container's Dockerfile, or "" if there is none.
func (w *warner) checkContainerSources(c *containerSettings) string {
	for _, file := range c.copies.value {
		if _, err := w.checkout.Stat(file.value); err != nil {
			w.add(file.key, "%s is not in the repository; write its path from the repository's root", quote(file.value))
		}
	}
	if !c.build.given {
		return ""
	}
	build := &c.build.value
	context := build.context.or(".")
	hasContext := w.checkContext(context, build.context.positionOr(c.build.at))
	if build.dockerfile.given {
		name := path.Join(context, build.dockerfile.value)
		if w.isFile(name) {
			return name
		}
		w.add(build.dockerfile.at, "the Dockerfile %s is not a file in the repository; "+
			"write its path from the build's context", quote(name))
		return ""
	}
	for _, name := range spec.DockerfileNames() {
		if name = path.Join(context, name); w.isFile(name) {
			return name
		}
	}
	if hasContext && build.target.given {
		w.add(build.target.at, "target names a stage, but the context %s has no Dockerfile; "+
			"name the file in dockerfile, or remove target to use buildpacks", quote(context))
	}
	return ""
}

func (w *warner) checkStatic(static *setting[staticSettings]) {
	s := &static.value
	context := s.context.or(".")
	hasContext := w.checkContext(context, s.context.positionOr(static.at))
	if output := path.Join(context, s.output.value); hasContext && !s.command.given && !w.isFolder(output) {
		w.add(s.output.at, "%s is not a folder in the repository, and static has no command that would write it; "+
			"add the command, or write the folder's path from the context", quote(output))
	}
}

func (w *warner) checkContext(name string, at position) (exists bool) {
	if !w.isFolder(name) {
		w.add(at, "%s is not a folder in the repository; write its path from the repository's root", quote(name))
		return false
	}
	return true
}

// checkPort compares a service's port with its Dockerfile's. A command of the service's own may listen
// anywhere.
func (w *warner) checkPort(s *serviceSettings, dockerfile string) {
	if len(s.command.value)+len(s.args.value) > 0 {
		return
	}
	port := s.port.or(spec.DefaultPort)
	if exposed := w.checkout.ExposedPort(dockerfile, s.build.value.target.value); exposed != 0 && exposed != int(port) {
		w.add(s.port.positionOr(s.build.at), "the service's port is %d, but %s exposes only %d; "+
			"set port: %[3]d, unless the program listens on $PORT", port, quote(dockerfile), exposed)
	}
}

func (w *warner) isFolder(name string) bool {
	info, err := w.checkout.Stat(name)
	return err == nil && info.IsDir()
}

func (w *warner) isFile(name string) bool {
	info, err := w.checkout.Stat(name)
	return err == nil && info.Mode().IsRegular()
}
