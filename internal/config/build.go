package config

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/previewbot/previewbot/internal/spec"
)

// These limits keep a build step within Cloud Build's limit of 100 arguments.
const (
	maxBuildArgs    = 32
	maxBuildSecrets = 16
)

type buildSettings struct {
	context, dockerfile, target setting[string]
	args, secrets               setting[[]named[template]]
	cpus                        setting[int32]
}

// buildValue reads `build`: a mapping, nothing at all, or just the context.
func buildValue() valueType[buildSettings] {
	type T = buildSettings
	return objectOrFirstKey(table[T]{scope: "build", check: checkBuild, keys: []key[T]{
		newKey("context", "The folder to build, from the repository's root.",
			parsedText(parseContext), func(s *T) *setting[string] { return &s.context }),
		newKey("dockerfile", "The Dockerfile, from the context.",
			parsedText(parseRelativePath), func(s *T) *setting[string] { return &s.dockerfile }),
		newKey("target", "The stage of the Dockerfile to build.",
			parsedText(parseStage), func(s *T) *setting[string] { return &s.target }),
		newKey("args", "Build arguments, which are not secret.",
			atMost(maxBuildArgs, mapOf(checkArgName, freeText())), func(s *T) *setting[[]named[template]] { return &s.args }),
		newKey("secrets", "Secrets from Secret Manager, for RUN --mount=type=secret,id=NAME.",
			atMost(maxBuildSecrets, mapOf(checkSecretID, resourceText(secretResource))),
			func(s *T) *setting[[]named[template]] { return &s.secrets }),
		newKey("cpus", "The CPUs of the build machine: 1, 2, 8 or 32.",
			integer(1, 32), func(s *T) *setting[int32] { return &s.cpus }),
	}})
}

func checkBuild(d *decoder, _ position, s *buildSettings) {
	switch dockerfile := s.dockerfile.value; {
	case !s.dockerfile.valid || s.context.invalid():
	// An invalid Dockerfile or context has already been reported.
	case dockerfile == ".":
		d.add(s.dockerfile.at, "dockerfile names the context itself; name a file in it, such as Dockerfile")
	case leadsUp(path.Join(s.context.or("."), dockerfile)):
		d.add(s.dockerfile.at, "dockerfile must stay inside the repository; write its path from the build's context")
	}
	if s.cpus.valid && !slices.Contains([]int32{1, 2, 8, 32}, s.cpus.value) {
		d.add(s.cpus.at, "cpus is %d, and Cloud Build has no such machine; choose 1, 2, 8 or 32", s.cpus.value)
	}
	for _, secret := range s.secrets.value {
		if slices.ContainsFunc(s.args.value, func(arg named[template]) bool { return arg.name == secret.name }) {
			d.add(secret.value.at, "%s is in both args and secrets; keep one", secret.name)
		}
	}
}

// leadsUp reports whether a cleaned path leads out of the folder where it starts.
func leadsUp(clean string) bool { return clean == ".." || strings.HasPrefix(clean, "../") }

func parseContext(text string) (string, error) {
	if clean := path.Clean(text); path.IsAbs(clean) || leadsUp(clean) {
		return "", errors.New("must stay inside the repository; write a path from there, with no .. or / in front")
	}
	return parseRelativePath(text)
}

// parseRelativePath cleans a path, which may begin with "..".
func parseRelativePath(text string) (string, error) {
	clean := path.Clean(text)
	hasOddText := strings.ContainsAny(clean, `\:`) || strings.Contains(clean, "${") ||
		strings.ContainsFunc(clean, unicode.IsControl)
	switch {
	case path.IsAbs(clean):
		return "", errors.New("must be a path from the build's context, with no leading /")
	case clean[0] == '-':
		return "", errors.New("must not start with a hyphen, which a build tool would take for an option")
	case len(clean) > 255 || hasOddText:
		return "", errors.New("must be a path of at most 255 characters, with / between folders and no colon or variable")
	}
	return clean, nil
}

func checkSecretID(name string) error {
	if !consistsOf(name, 255, upperCase+"_.-") || name[0] == '-' {
		return errors.New("the name of a build secret must be at most 255 letters, digits, underscores, dots and " +
			"hyphens, not starting with a hyphen; write NAME: secret")
	}
	return nil
}

func parseStage(text string) (string, error) {
	if !consistsOf(text, 128, upperCase+"_.-") || text[0] == '-' {
		return "", errors.New("must be a stage's name: at most 128 letters, digits, dots, underscores and hyphens, " +
			"not starting with a hyphen")
	}
	return text, nil
}

func checkArgName(name string) error {
	if !consistsOf(name, 255, upperCase+"_.-") || name[0] == '-' {
		return errors.New("the name of a build argument must be at most 255 letters, digits, underscores, " +
			"dots and hyphens, not starting with a hyphen; write NAME: value")
	}
	return nil
}

// addBuilds plans the builds of a service and of its sidecars.
func (r *renderer) addBuilds(s *serviceSettings, planned *Planned) {
	switch {
	case s.static.given:
		planned.Build = r.static(s)
	case s.isBuilt():
		planned.Build = r.build(&s.containerSettings)
	}
	for i := range s.sidecars.value {
		if sidecar := &s.sidecars.value[i]; sidecar.value.isBuilt() {
			if planned.SidecarBuilds == nil {
				planned.SidecarBuilds = map[string]*spec.Build{}
			}
			planned.SidecarBuilds[sidecar.name] = r.build(&sidecar.value)
		}
	}
}

func (r *renderer) build(container *containerSettings) *spec.Build {
	if !container.build.given {
		return r.copies(container)
	}
	s := &container.build.value
	out := &spec.Build{Context: s.context.or("."), Dockerfile: s.dockerfile.value, Target: s.target.value}
	out.Args = r.plainVariables(s.args.value)
	out.Secrets = r.secrets(s.secrets.value)
	out.CPUs = int(s.cpus.value)
	if limit := r.rule.maxBuildCPUs.or(defaultRuleBuildCPUs); s.cpus.value > limit && !r.target.NoPolicy {
		r.add(s.cpus.at, "cpus is %d, above the policy's max_build_cpus of %d; %s", s.cpus.value, limit, lowerLimitAdvice)
	}
	return out
}
