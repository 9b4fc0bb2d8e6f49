package config

import (
	"errors"
	"path"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/spec"
)

// maxBuildArgs keeps a build step within Cloud Build's 100 arguments.
const maxBuildArgs = 32

type buildSettings struct {
	context, dockerfile, target setting[string]
	args                        setting[[]named[template]]
}

// buildKind reads `build`: a mapping, nothing at all, or just the context.
func buildKind() kind[buildSettings] {
	type T = buildSettings
	context := newKey("context", "The folder to build, from the repository's root.",
		pathWithin("the repository"), func(s *T) *setting[string] { return &s.context })
	full := object(table[T]{scope: "build", check: checkBuild, keys: []key[T]{
		context,
		newKey("dockerfile", "The Dockerfile, from the context.",
			pathWithin("the context"), func(s *T) *setting[string] { return &s.dockerfile }),
		newKey("target", "The stage of the Dockerfile to build.",
			textual(parseStage), func(s *T) *setting[string] { return &s.target }),
		newKey("args", "Build arguments, which are not secret.",
			atMost(maxBuildArgs, mapOf(checkArgName, freeText())), func(s *T) *setting[[]named[template]] { return &s.args }),
	}})
	full.shape.short = true
	return kind[T]{full.shape, func(d *decoder, f field) (s T, ok bool) {
		if f.node.Kind != yaml.ScalarNode || isNull(f.node) {
			return full.decode(d, f)
		}
		context.decode(d, f, &s)
		return s, s.context.valid
	}}
}

func checkBuild(d *decoder, _ position, s *buildSettings) {
	if s.dockerfile.or("") == "." {
		d.add(s.dockerfile.at, "dockerfile names the context itself; name a file in it, such as Dockerfile")
	}
}

// pathWithin reads a relative path and cleans it.
func pathWithin(root string) kind[string] {
	return textual(func(text string) (string, error) {
		clean := path.Clean(text)
		switch {
		case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
			return "", errors.New("must stay inside " + root + "; write a path from there, with no leading / or ..")
		case clean[0] == '-':
			return "", errors.New("must not start with a hyphen, which a build tool would take for an option")
		case len(clean) > 255 || strings.ContainsAny(clean, `\:`) || strings.Contains(clean, "${") || strings.ContainsFunc(clean, unicode.IsControl):
			return "", errors.New("must be a path of at most 255 characters, with / between folders and no colon or variable")
		}
		return clean, nil
	})
}

func parseStage(text string) (string, error) {
	if !madeOf(text, 128, capitals+"_.-") || text[0] == '-' {
		return "", errors.New("must be a stage's name: at most 128 letters, digits, dots, underscores and hyphens, not starting with a hyphen")
	}
	return text, nil
}

func checkArgName(name string) error {
	if !madeOf(name, 255, capitals+"_.-") || name[0] == '-' {
		return errors.New("the name of a build argument must be at most 255 letters, digits, underscores, dots and hyphens, not starting with a hyphen; write NAME: value")
	}
	return nil
}

func (r *renderer) build(build *setting[buildSettings]) *spec.Build {
	if !build.given {
		return nil
	}
	s := &build.value
	out := &spec.Build{Context: s.context.or("."), Dockerfile: s.dockerfile.value, Target: s.target.value}
	for _, arg := range s.args.value {
		out.Args = append(out.Args, spec.EnvVar{Name: arg.name, Value: r.text(arg.value)})
	}
	return out
}
