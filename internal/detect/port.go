package detect

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

func (a *application) addPort() {
	known := slices.Clone(a.known)
	if a.image != nil {
		port := cmp.Or(a.image.port, portInCommand(a.startScript()), defaultPortOf(a.startScript()))
		at := slices.IndexFunc(known, func(f *facts) bool { return f.source != "fly.toml" })
		known = slices.Insert(known, at, &facts{source: a.image.path, port: port})
	} else if start, source := a.start(); portVariable.MatchString(start) {
		return
	} else {
		known = slices.Insert(known, 0, &facts{source: source, port: cmp.Or(portInCommand(start), defaultPortOf(start))})
	}
	port, source := firstKnown(known, func(f *facts) int { return f.port })
	if port == 0 && a.image != nil && !a.project.needsNoPort {
		if manifest := readKubernetes(a.repo); manifest != nil {
			port, source = manifest.port, manifest.source
		} else if !a.image.followsPort {
			a.note(Alternative, a.image.path, "names no port; set `port` if the server listens on neither $PORT nor 8080")
		}
	}
	if port != 0 && port != 8080 {
		a.service.Port = port
		a.note(Found, source, "port %d", port)
	}
}

// startScript returns the image's command, and the text of the repository's scripts that it names.
func (a *application) startScript() string {
	text := a.image.command()
	words := strings.Fields(text)
	for _, word := range words[:min(len(words), 8)] {
		if base := path.Base(word); strings.Contains(word, "/") || path.Ext(word) == ".sh" {
			text += "\n" + a.repo.code(a.repo.find(func(name string) bool {
				return path.Base(name) == base && (path.Ext(name) == "" || path.Ext(name) == ".sh")
			})...)
		}
	}
	return text
}
