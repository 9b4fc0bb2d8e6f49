package config

import (
	"errors"
	"path"

	"github.com/previewbot/previewbot/internal/spec"
)

type staticSettings struct {
	context, output setting[string]
	command, image  setting[template]
	spa             setting[bool]
}

// staticValue reads `static`: a mapping, nothing at all, or just the folder to serve.
func staticValue() valueType[staticSettings] {
	type T = staticSettings
	return objectOrFirstKey(table[T]{scope: "static", check: checkStatic, keys: []key[T]{
		newKey("context", "The site's folder, from the repository's root.",
			parsedText(parseContext), func(s *T) *setting[string] { return &s.context }),
		newKey("command", "The shell command that builds the site.",
			shellScript(), func(s *T) *setting[template] { return &s.command }),
		newKey("output", "The folder to serve, from the context.",
			parsedText(parseOutput), func(s *T) *setting[string] { return &s.output }),
		newKey("spa", "Whether a path that names no file gets index.html.",
			boolean(), func(s *T) *setting[bool] { return &s.spa }),
		newKey("image", "The image that the command runs in.",
			imageText(), func(s *T) *setting[template] { return &s.image }),
	}})
}

func parseOutput(text string) (string, error) {
	if clean := path.Clean(text); path.IsAbs(clean) || leadsUp(clean) {
		return "", errors.New("must stay inside the context; write a path from there, such as dist")
	}
	return parseRelativePath(text)
}

func checkStatic(d *decoder, at position, s *staticSettings) {
	if s.command.given && !s.output.given {
		d.add(at, "static has a command but no output; add the folder that the command writes, such as output: dist")
	}
	if s.image.given && !s.command.given {
		d.add(s.image.at, "image is where command runs, and static has no command; add one, or remove image")
	}
}

// checkStaticService refuses the keys that have no meaning for a service that only serves files.
func checkStaticService(d *decoder, s *serviceSettings) {
	if !s.static.valid {
		return
	}
	refuse := func(given bool, at position, key, advice string) {
		if given {
			d.add(at, "%s does not work with static, which only serves files; %s", key, advice)
		}
	}
	refuse(len(s.command.value) > 0, s.command.at, "command", "put the build command under static")
	refuse(len(s.args.value) > 0, s.args.at, "args", "put build variables in env")
	refuse(len(s.workers.value) > 0, s.workers.at, "workers", "move them to a service with image or build")
	refuse(len(s.secrets.value) > 0, s.secrets.at, "secrets", "use build with a Dockerfile if the build needs a secret")
	refuse(len(s.files.value) > 0, s.files.at, "secret_files", "remove it")
	refuse(len(s.copies.value) > 0, s.copies.at, "files", "put the files in the site's folder")
	if !s.static.value.command.given {
		return
	}
	if len(s.env.value) > maxBuildArgs {
		d.add(s.env.at, "env has %d entries, and a static site's build takes at most %d; remove some",
			len(s.env.value), maxBuildArgs)
	}
	for _, variable := range s.env.value {
		if err := checkArgName(variable.name); err != nil {
			d.add(variable.key, "%v", err)
		}
	}
}

// static renders the build of a static site. The service's env holds the variables of the command.
func (r *renderer) static(service *serviceSettings) *spec.Build {
	s := &service.static.value
	out := &spec.Build{Context: s.context.or("."), Static: &spec.Static{Output: s.output.or("."), SPA: s.spa.value}}
	if s.command.given {
		out.Static.Command = r.script(s.command.value, containerPort{})
		out.Args = r.plainVariables(service.env.value)
	}
	if s.image.given {
		out.Static.Image = r.image(s.image.value)
	}
	return out
}
