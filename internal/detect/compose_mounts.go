package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// maxComposeFiles limits the entries of one container's `files`, and the files that are searched for hosts.
const maxComposeFiles = 20

type composeMount = types.ServiceVolumeConfig

var (
	// localPath matches what is rarely committed: credentials, and the folders that containers write to.
	localPath = regexp.MustCompile(`(?i)\.(?:key|pem|p12|pfx|jks)$|secret|passw|credential|(?:^|/)id_\w+$|` +
		`(?:^|[/._-])(?:\w*data|logs|tmp|cache|uploads|storage|volumes|certs|ssl)(?:/|$)`)
	proxyFile = regexp.MustCompile(`(?i)(?:conf|cfg|vcl|template)$|caddyfile|envoy\.ya?ml$|nginx`)
)

// convertMounts turns the mounted files of a ready-made image into `files`, and lists the other mounts.
func (r *composeReader) convertMounts(u *composeUnit) {
	var lost, unmounted []string
	for _, mount := range r.mountsOf(u) {
		switch {
		case mount.Type != types.VolumeTypeBind:
			if mount.Source != "" && u.store == nil && !strings.Contains(mount.Target, "node_modules") {
				lost = append(lost, mount.Target)
			}
		case u.out.Build == nil && len(u.out.Files) < maxComposeFiles && r.canCopy(u, mount):
			if u.out.Files == nil {
				u.out.Files = map[string]string{}
			}
			u.out.Files[path.Clean(mount.Target)] = mount.Source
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

// canCopy reports whether a bind mount is settings or content of the repository, which an image can be given.
func (r *composeReader) canCopy(u *composeUnit, mount composeMount) bool {
	source := mount.Source
	switch {
	case mount.Type != types.VolumeTypeBind || source == "" || !isInside(source) || !path.IsAbs(mount.Target):
		return false
	case localPath.MatchString(source) || r.repo.isPrivate(source) || strings.Contains(source+mount.Target, "$"):
		return false
	case r.repo.isDir(source):
		isData := u.store != nil && (strings.HasPrefix(mount.Target, "/var/") || strings.HasPrefix(mount.Target, "/data"))
		return !isData && !r.holdsProject(u, source) && len(r.repo.list(source)) > 0
	}
	return r.repo.isFile(source)
}

// filesAt returns a file, or the files directly in a folder.
func (r *composeReader) filesAt(name string) (names []string) {
	if !r.repo.isDir(name) {
		return []string{name}
	}
	for _, entry := range r.repo.list(name) {
		names = append(names, path.Join(name, entry.Name()))
	}
	return names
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
	case u.image != nil && u.isProxy() && proxyFile.MatchString(mount.Source) && r.canCopy(u, mount):
		r.note(Needed, "%s: if the image lacks it, COPY %s to %s in %s.", u.Name, mount.Source, mount.Target, u.image.path)
	}
}

var dependencyFile = regexp.MustCompile(`(?i)package.*json|lock|requirements|gemfile|\.toml$|go\.(?:mod|sum)|\.sh$`)

// readBaked reads the files in which a service may name other services: mounted files, a built proxy's
// config, and start scripts.
func (r *composeReader) readBaked(u *composeUnit) {
	var names []string
	for _, mount := range r.mountsOf(u) {
		if (u.out.Build == nil || u.isProxy() && proxyFile.MatchString(mount.Source)) && r.canCopy(u, mount) {
			names = append(names, r.filesAt(mount.Source)...)
		}
	}
	if u.image != nil {
		started := u.image.command() + " " + strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")
		for _, source := range u.image.sources {
			isScript := strings.HasSuffix(source, ".sh") && strings.Contains(started, path.Base(source))
			if isScript || u.isProxy() && proxyFile.MatchString(source) {
				names = append(names, r.filesAt(path.Join(u.Build.Context, source))...)
			}
		}
	}
	for _, name := range names[:min(len(names), maxComposeFiles)] {
		text := r.repo.text(name)
		u.baked += commentLine.ReplaceAllString(text[:min(len(text), 16<<10)], "") + "\n"
	}
	u.baked += strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")
	u.bakedHosts = slices.Compact(slices.Sorted(slices.Values(hostsIn(u.baked))))
}

var commentLine = regexp.MustCompile(`(?m)^\s*#.*$`)
