package config

import (
	"path"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// checkCopies checks `files`, the files of the repository that are copied into a container's image.
func checkCopies(d *decoder, s *containerSettings) {
	if len(s.copies.value) > 0 && s.build.valid {
		d.add(s.copies.at, "files works only with image; with build, COPY the file in the Dockerfile")
	}
	for _, file := range s.copies.value {
		for _, mount := range s.mounts.value {
			if isWithin(file.name, mount.name) {
				d.add(file.key, "the mount on line %d would hide %s; move one of them", mount.key.line, quote(file.name))
			}
		}
		for _, secret := range s.files.value {
			if isWithin(file.name, path.Dir(secret.name)) {
				d.add(file.key, "the secret file on line %d would hide %s; give the secret a folder of its own",
					secret.key.line, quote(file.name))
			}
		}
	}
}

// isWithin reports whether a clean path is folder or is below it.
func isWithin(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

// copies renders the build that adds a container's files to its image. The context is the nearest
// folder above all the files, so that a change elsewhere in the repository causes no build.
func (r *renderer) copies(s *containerSettings) *spec.Build {
	out := &spec.Build{Base: r.image(s.image.value), Context: path.Dir(s.copies.value[0].value)}
	for _, file := range s.copies.value {
		out.Files = append(out.Files, spec.RepositoryFile{Path: file.name, Source: file.value})
		for !isWithin(path.Dir(file.value), out.Context) {
			out.Context = path.Dir(out.Context)
		}
	}
	return out
}
