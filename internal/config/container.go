package config

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/previewbot/previewbot/internal/spec"
)

// maxMounts limits each of the files, secret files and mounts of a container, and the volumes of a
// service.
const maxMounts = 20

// processSettings holds the keys that services, sidecars, workers and hooks have in common.
type processSettings struct {
	command, args setting[[]template]
	env           setting[[]named[template]]
	secrets       setting[[]named[secretValue]]
}

// processKeys returns the keys of processSettings. The function in finds those settings inside T.
func processKeys[T any](checkName func(string) error, in func(*T) *processSettings) []key[T] {
	return []key[T]{
		newKey("command", "The program to run in place of the image's entrypoint: a list or a command line.",
			commandValue(), func(s *T) *setting[[]template] { return &in(s).command }),
		newKey("args", "The arguments of the program.",
			arguments(), func(s *T) *setting[[]template] { return &in(s).args }),
		newKey("env", "Environment variables.",
			mapOf(checkName, freeText()), func(s *T) *setting[[]named[template]] { return &in(s).env }),
		newKey("secrets", "Environment variables read from Secret Manager, or made for the preview.",
			mapOf(checkName, secretValueType()), func(s *T) *setting[[]named[secretValue]] { return &in(s).secrets }),
	}
}

// lacksCommand reports whether there is neither a command nor args, and no problem says so yet.
func (s *processSettings) lacksCommand() bool {
	alreadyReported := s.command.invalid() || s.args.invalid()
	return len(s.command.value)+len(s.args.value) == 0 && !alreadyReported
}

func checkProcess(d *decoder, s *processSettings) {
	checkArgsReach(d, s, s)
	if len(s.env.value)+len(s.secrets.value) > maxEnv {
		d.add(s.env.positionOr(s.secrets.at),
			"env and secrets together have more than Cloud Run's limit of %d variables; remove some", maxEnv)
	}
	for _, secret := range s.secrets.value {
		if plain := find(s.env.value, secret.name); plain != nil {
			d.add(secret.key, "%s is also in env, on line %d; keep one of them", quote(secret.name), plain.key.line)
		}
	}
}

// templates returns the values that may contain a URL variable.
func (s *processSettings) templates() []template {
	return slices.Concat(s.command.value, s.args.value, valuesOf(s.env.value))
}

func valuesOf[V any](entries []named[V]) []V {
	values := make([]V, len(entries))
	for i, e := range entries {
		values[i] = e.value
	}
	return values
}

// containerSettings holds the keys of a sidecar. A service has the same keys for its main container.
type containerSettings struct {
	processSettings
	image             setting[template]
	build             setting[buildSettings]
	port              setting[int32]
	cpu, memory       setting[int64]
	startup, liveness setting[probeSettings]
	files             setting[[]named[template]] // secret_files
	copies            setting[[]named[string]]   // files
	mounts            setting[[]named[string]]
	dependsOn         setting[[]string]
}

func containerKeys[T any](checkName func(string) error, in func(*T) *containerSettings) []key[T] {
	return slices.Concat([]key[T]{
		newKey("image", "The container image to deploy.",
			imageText(), func(s *T) *setting[template] { return &in(s).image }),
		newKey("build", "How to build the image from the pull request's source.",
			buildValue(), func(s *T) *setting[buildSettings] { return &in(s).build }),
		newKey("port", "The port that the container listens on.",
			portNumber(), func(s *T) *setting[int32] { return &in(s).port }),
	}, processKeys(checkName, func(s *T) *processSettings { return &in(s).processSettings }), []key[T]{
		newKey("secret_files", "Files read from Secret Manager, by path.",
			atMost(maxMounts, mapOf(checkFilePath, resourceText(secretResource))),
			func(s *T) *setting[[]named[template]] { return &in(s).files }),
		newKey("files", "The file or folder of the repository to add to the image at each path.",
			atMost(maxMounts, mapOf(checkMountPath, parsedText(parseContext))),
			func(s *T) *setting[[]named[string]] { return &in(s).copies }),
		newKey("cpu", "The CPUs of the container.",
			parsedText(parseServiceCPU), func(s *T) *setting[int64] { return &in(s).cpu }),
		newKey("memory", "The memory of the container.",
			parsedText(parseMemory), func(s *T) *setting[int64] { return &in(s).memory }),
		newKey("startup_probe", "The check that the container must pass to have started.",
			object(probeTable(startupProbe)), func(s *T) *setting[probeSettings] { return &in(s).startup }),
		newKey("liveness_probe", "The check that restarts an instance when it fails.",
			object(probeTable(livenessProbe)), func(s *T) *setting[probeSettings] { return &in(s).liveness }),
		newKey("mounts", "The volume to mount at each path.",
			atMost(maxMounts, mapOf(checkMountPath, plainText())),
			func(s *T) *setting[[]named[string]] { return &in(s).mounts }),
		newKey("depends_on", "The containers that must start before the container.",
			atMost(maxSidecars, listOf(plainText())), func(s *T) *setting[[]string] { return &in(s).dependsOn }),
	})
}

func (s *containerSettings) templates() []template {
	return slices.Concat(s.processSettings.templates(), s.startup.value.templates(), s.liveness.value.templates(),
		valuesOf(s.build.value.args.value))
}

// isBuilt reports whether the bot builds the container's image, from `build` or from `image` and `files`.
func (s *containerSettings) isBuilt() bool { return s.build.given || len(s.copies.value) > 0 }

func checkContainer(d *decoder, s *containerSettings) {
	checkProcess(d, &s.processSettings)
	checkCopies(d, s)
	for _, file := range s.files.value {
		if mount := find(s.mounts.value, path.Dir(file.name)); mount != nil {
			d.add(file.key, "the folder of %s is also in mounts, on line %d; give the secret a folder of its own",
				quote(file.name), mount.key.line)
		}
	}
}

func checkMountPath(name string) error {
	isCleanPath := path.IsAbs(name) && path.Clean(name) == name
	hasBadCharacter := strings.ContainsAny(name, ":$") || strings.ContainsFunc(name, unicode.IsControl)
	if !isCleanPath || hasBadCharacter || len(name) > 255 {
		return errors.New("a path in a container must start with / and be at most 255 characters, with no colon, variable, " +
			".. or final /; write it like /etc/app/key")
	}
	topFolder, _, _ := strings.Cut(name[1:], "/")
	if slices.Contains([]string{"", "dev", "proc", "sys", spec.CloudSQLVolume}, topFolder) {
		return errors.New("nothing can be mounted at /, or under /dev, /proc, /sys or /cloudsql; choose another folder")
	}
	return nil
}

func checkFilePath(name string) error {
	if path.Dir(name) == "/" {
		return errors.New("a secret file hides the rest of its folder, so it cannot be in /; " +
			"give it a folder of its own, such as /secrets/db/password")
	}
	return checkMountPath(name)
}

// files renders secret_files. It also checks that each folder has only one secret. Parse cannot make
// that check, because a secret has several spellings and only the renderer knows the canonical one.
func (r *renderer) files(entries []named[template]) (files []spec.SecretFile) {
	if r.target.Fork {
		return nil
	}
	for _, e := range entries {
		secret, version, ok := r.secret(e.value)
		if !ok {
			continue
		}
		file := spec.SecretFile{Path: e.name, Secret: secret, Version: version}
		conflicts := func(other spec.SecretFile) bool {
			return other.Secret != file.Secret && path.Dir(other.Path) == path.Dir(file.Path)
		}
		if slices.ContainsFunc(files, conflicts) {
			r.add(e.key, "Cloud Run mounts one secret in a folder, and %s has another; give each secret a folder of its own",
				quote(path.Dir(e.name)))
		}
		files = append(files, file)
	}
	return files
}

func mountsOf(entries []named[string]) (mounts []spec.Mount) {
	for _, e := range entries {
		mounts = append(mounts, spec.Mount{Path: e.name, Volume: e.value})
	}
	return mounts
}
