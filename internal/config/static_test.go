package config

import (
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

// staticWith returns a file whose static is on line 3, with one more setting on line 4.
func staticWith(static, setting string) string {
	return "services:\n  web:\n    static: " + static + "\n    " + setting + "\n"
}

func TestRenderStatic(t *testing.T) {
	for static, want := range map[string]spec.Build{
		"":                         {Context: ".", Static: &spec.Static{Output: "."}},
		"./public/":                {Context: "public", Static: &spec.Static{Output: "."}},
		"{output: www, spa: true}": {Context: ".", Static: &spec.Static{Output: "www", SPA: true}},
		`{context: site, command: "make V=${short_sha} ${OPTS}", output: ./dist/, image: "python:3"}`: {
			Context: "site", Args: []spec.EnvVar{{Name: "HOST", Value: "web.test"}},
			Static: &spec.Static{Command: "make V=0123456 ${OPTS}", Output: "dist", Image: "docker.io/library/python:3"},
		},
	} {
		service := mustRender(t, staticWith(static, `env: {HOST: "${host}"}`), targetUnder(t)).Services[0]
		wantEqual(t, static, service.Build, &want)
		wantEqual(t, "image", service.Spec.Image, "")
	}
	text := staticWith(`{command: "make API=${services.backend.url}", output: a}`, "") + "  backend: {image: caddy}"
	wantEqual(t, "references", mustRender(t, text, targetUnder(t)).Services[0].Refers, []string{"backend"})

	_, err := mustParse(t, staticWith("{image: evil.test/a, command: a, output: b}", "")).Render(targetUnder(t))
	wantProblems(t, err, "3:21 images from")
}

func TestParseRefusesBadStatic(t *testing.T) {
	checkParse(t, [][]string{
		{staticWith("../a", ""), "3:13 inside the repository"},
		{staticWith("{output: ../a}", ""), "3:22 inside the context"},
		{staticWith("{command: make}", ""), "3:5 no output"},
		{staticWith("{command: [make], output: a}", ""), "3:23 single value"},
		{staticWith("{image: node}", ""), "3:21 has no command"},
		{staticWith("a", "build: ."), "3:13 takes the place of image and build"},
		{staticWith("a", "command: npm start"), "4:14 put the build command under static"},
		{staticWith("a", "args: a"), "4:11 args does not work"},
		{staticWith("a", "workers: {w: {command: a}}"), "4:14 workers does not work"},
		{staticWith("a", "secrets: {A: a}"), "4:14 secrets does not work"},
		{staticWith("a", "secret_files: {/a/b: a}"), "4:19 secret_files does not work"},
		{staticWith("a", "files: {/a: a}"), "4:12 files does not work"},
		{staticWith("a", "") + "hooks: {seed: {command: a}}", "5:15 only serves static files"},
		{staticWith("{command: a, output: b}", "env: {"+repeat(33, "V%d: a, ")+"}"), "4:10 at most 32"},
		{staticWith("{command: a, output: b}", "env: {-A: a}"), "4:11 not starting with a hyphen"},
	})
}
