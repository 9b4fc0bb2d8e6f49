package detect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// maxComposeFiles limits the files that one mounted folder adds, and those that are searched for hosts.
const maxComposeFiles = 10

type composeMount = types.ServiceVolumeConfig

var (
	privateFile = regexp.MustCompile(`(?i)\.(?:key|pem|p12|pfx|jks)$|secret|passw|credential|(?:^|/)id_\w+$`)
	proxyFile   = regexp.MustCompile(`(?i)\.(?:conf|cfg|vcl|template)$|caddyfile|envoy\.ya?ml$`)
)

// convertMounts turns the mounted files of a ready-made image into `files`, and lists the other mounts.
func (r *composeReader) convertMounts(u *composeUnit) {
	var lost, unmounted []string
	for _, mount := range r.mountsOf(u) {
		isBind := mount.Type == types.VolumeTypeBind
		files := r.mountedFiles(mount)
		switch {
		case !isBind:
			if mount.Source != "" && u.store == nil && !strings.Contains(mount.Target, "node_modules") {
				lost = append(lost, mount.Target)
			}
		case u.out.Build == nil && len(files) > 0 && !r.holdsProject(u, mount.Source):
			if u.out.Files == nil {
				u.out.Files = map[string]string{}
			}
			maps.Copy(u.out.Files, files)
		default:
			unmounted = append(unmounted, mount.Target)
			r.checkMountIsSpare(u, mount)
		}
	}
	if len(unmounted) > 0 {
		r.note(Dropped, "%s: nothing is mounted at %s.", u.Name, strings.Join(unmounted, ", "))
	}
	if len(lost) > 0 {
		r.note(Dropped, "%s: what it writes to %s is lost when the preview scales to zero, and is not shared.", u.Name,
			strings.Join(lost, ", "))
	}
}

// mountsOf returns a service's volumes, and its configs as bind mounts.
func (r *composeReader) mountsOf(u *composeUnit) []composeMount {
	mounts := slices.Clone(u.Volumes)
	for _, config := range u.Configs {
		mounts = append(mounts, composeMount{
			Type:   types.VolumeTypeBind,
			Source: r.project.Configs[config.Source].File,
			Target: path.Join("/", cmp.Or(config.Target, config.Source)),
		})
	}
	return mounts
}

// mountedFiles returns the files of a bind mount by their paths in the container. It returns nothing for
// a large or nested folder, and for a mount that may hold credentials.
func (r *composeReader) mountedFiles(mount composeMount) map[string]string {
	if mount.Type != types.VolumeTypeBind || mount.Source == "" || !isInside(mount.Source) || !path.IsAbs(mount.Target) {
		return nil
	}
	files := map[string]string{mount.Target: mount.Source}
	if r.repo.isDir(mount.Source) {
		clear(files)
		for _, entry := range r.repo.list(mount.Source) {
			if !strings.HasPrefix(entry.Name(), ".") {
				files[path.Join(mount.Target, entry.Name())] = path.Join(mount.Source, entry.Name())
			}
		}
	}
	for _, name := range files {
		if len(files) > maxComposeFiles || !r.repo.isFile(name) || r.repo.isPrivate(name) || privateFile.MatchString(name) {
			return nil
		}
	}
	return files
}

// holdsProject reports whether a mounted path is source code that the image would run.
func (r *composeReader) holdsProject(u *composeUnit, source string) bool {
	if !isInside(source) || !r.repo.isDir(source) {
		return false
	}
	if u.Build != nil {
		return source == "." || source == u.Build.Context
	}
	return source == "." || r.repo.first(source, "package.json", "go.mod", "requirements.txt", "pyproject.toml",
		"Gemfile", "composer.json", "pom.xml", "Cargo.toml") != ""
}

// checkMountIsSpare says so if the service is unlikely to work without a bind mount.
func (r *composeReader) checkMountIsSpare(u *composeUnit, mount composeMount) {
	hasSource := u.image != nil && u.image.copies && slices.ContainsFunc(u.image.sources, func(source string) bool {
		return !dependencyFile.MatchString(source)
	})
	switch {
	case r.holdsProject(u, mount.Source) && !hasSource:
		u.development = true
		r.note(Needed, "%s gets its source from a mount. Give it a Dockerfile that copies the source.", u.Name)
	case u.image != nil && u.isProxy() && len(r.mountedFiles(mount)) > 0:
		r.note(Needed, "%s: if the image lacks it, COPY %s to %s in %s.", u.Name, mount.Source, mount.Target, u.image.path)
	}
}

var dependencyFile = regexp.MustCompile(`(?i)package.*json|lock|requirements|gemfile|\.toml$|go\.(?:mod|sum)|\.sh$`)

// readBaked reads the files in which a service may name other services: mounted files, a built proxy's
// config, and start scripts.
func (r *composeReader) readBaked(u *composeUnit) {
	var names []string
	for _, mount := range r.mountsOf(u) {
		if u.out.Build == nil || u.isProxy() {
			names = append(names, slices.Sorted(maps.Values(r.mountedFiles(mount)))...)
		}
	}
	if u.image != nil {
		started := u.image.command() + " " + strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")
		for _, source := range u.image.sources {
			isScript := strings.HasSuffix(source, ".sh") && strings.Contains(started, path.Base(source))
			if isScript || u.isProxy() && proxyFile.MatchString(source) {
				names = append(names, path.Join(u.Build.Context, source))
			}
		}
	}
	for _, name := range names[:min(len(names), maxComposeFiles)] {
		text := r.repo.text(name)
		u.baked += commentLine.ReplaceAllString(text[:min(len(text), 32<<10)], "") + "\n"
	}
	u.baked += strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")
	u.bakedHosts = hostsIn(u.baked)
}

var commentLine = regexp.MustCompile(`(?m)^\s*#.*$`)
