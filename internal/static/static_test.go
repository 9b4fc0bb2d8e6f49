package static_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/internal/static"
)

// folder implements static.Context.
type folder map[string]string

func (f folder) Has(name string) bool {
	_, found := f[name]
	return found
}

func (f folder) Read(name string, limit int64) (string, error) {
	return f[name][:min(len(f[name]), int(limit))], nil
}

func site() spec.Build {
	return spec.Build{Static: &spec.Static{Command: "make", Output: "dist"}, Args: []spec.EnvVar{{Name: "API"}}}
}

func mustWrite(t *testing.T, build spec.Build, files folder) string {
	t.Helper()
	text, err := static.Site(build, files)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestThePackageManagerFollowsTheLockfile(t *testing.T) {
	named := func(manager string) string { return "\uFEFF{\"packageManager\": \"" + manager + "\"}\r\n" }
	for want, files := range map[string]folder{
		`"npm install"`: {},
		`"npm ci"`:      {"package-lock.json": ""},
		`pnpm@8 && pnpm install --frozen-lockfile"`: {
			"pnpm-lock.yaml": "lockfileVersion: '6.0'", "package-lock.json": "",
		},
		`pnpm@10 && pnpm install --frozen-lockfile"`:     {"pnpm-lock.yaml": "lockfileVersion: '9.0'"},
		`yarn@1; } && yarn install --frozen-lockfile"`:   {"yarn.lock": "# yarn lockfile v1"},
		`yarn@3 --activate && yarn install"`:             {"yarn.lock": "__metadata:\r\n  version: 6\r\n"},
		`yarn@4 --activate && yarn install"`:             {"yarn.lock": "__metadata:\n  version: 8\n"},
		`bun@1 && bun install --frozen-lockfile"`:        {"bun.lockb": ""},
		`bun@1.2.3 && bun install"`:                      {"package.json": named("bun@1.2.3")},
		`enable pnpm && pnpm install"`:                   {"package.json": named("pnpm@9.1.0+sha512.ab"), "yarn.lock": ""},
		`enable yarn && yarn install --immutable"`:       {"package.json": named("yarn@4.1.0"), "yarn.lock": ""},
		`enable yarn && yarn install --frozen-lockfile"`: {"package.json": named("yarn@1.22.22"), "yarn.lock": ""},
	} {
		if !files.Has("package.json") {
			files["package.json"] = "{}"
		}
		if text := mustWrite(t, site(), files); !strings.Contains(text, want) {
			t.Errorf("%q gives no %s:\n%s", files, want, text)
		}
	}
	inImage := site()
	inImage.Static.Image = "python:3"
	for _, text := range []string{mustWrite(t, site(), folder{}), mustWrite(t, inImage, folder{"package.json": "{}"})} {
		if strings.Contains(text, "install") {
			t.Errorf("there is nothing to install in:\n%s", text)
		}
	}
}

func TestTheInstallComesBeforeTheSourceWhereItCan(t *testing.T) {
	for manifest, wantCached := range map[string]bool{
		`{"scripts": {"build": "vite build", "//": ["a note"]}}`: true,
		`{"scripts": {"postinstall": "node setup.js"}}`:          false,
		`{"workspaces": ["apps/*"]}`:                             false,
		`{"dependencies": {"ui": "file:ui"}}`:                    false,
	} {
		text := mustWrite(t, site(), folder{"package.json": manifest, "package-lock.json": "", ".npmrc": ""})
		before, after, _ := strings.Cut(text, "npm ci")
		cached := strings.Contains(after, `COPY [".",`) && strings.Contains(before, `COPY [".npmrc",`)
		if cached != wantCached || cached == strings.Contains(before, `COPY [".",`) || !strings.Contains(after, "ARG API") {
			t.Errorf("%s gives:\n%s", manifest, text)
		}
	}
}

func TestTheVersionOfNode(t *testing.T) {
	for want, files := range map[string]folder{
		"node:20":        {".nvmrc": "\uFEFFv20.11.1\r\n", "package.json": `{"engines": {"node": "18.x"}}`},
		"node:22":        {".nvmrc": "lts/*", ".node-version": "22"},
		"node:18":        {"package.json": `{"engines": {"node": "^18.17"}}`},
		static.NodeImage: {"package.json": `{"engines": {"node": ">=18"}}`, ".nvmrc": "20\nRUN id"},
	} {
		if text := mustWrite(t, site(), files); !strings.Contains(text, want+" AS build\n") {
			t.Errorf("%q gives no %s:\n%s", files, want, text)
		}
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	badImage, badVariable := site(), site()
	badImage.Static.Image, badVariable.Args[0].Name = "node\nRUN id", "A\nRUN id"
	for want, test := range map[string]struct {
		build    spec.Build
		manifest string
	}{
		"package.json cannot be read":  {site(), "{"},
		"package.json is over 256 KiB": {site(), strings.Repeat(" ", 300<<10)},
		`packageManager "pnpm"`:        {site(), `{"packageManager": "pnpm"}`},
		"not the name of an image":     {badImage, ""},
		`a variable named "A\nRUN id"`: {badVariable, ""},
	} {
		_, err := static.Site(test.build, folder{"package.json": test.manifest})
		if err == nil || fault.Of(err).Cause != fault.BadSource || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// parse returns each instruction's name and words, as BuildKit reads them.
func parse(t *testing.T, text string, err error) (names []string, words [][]string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	result, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	for _, node := range result.AST.Children {
		var list []string
		for word := node.Next; word != nil; word = word.Next {
			list = append(list, word.Value)
		}
		names, words = append(names, node.Value), append(words, list)
	}
	return names, words
}

func FuzzAnAuthorsTextAddsNoInstruction(f *testing.F) {
	for _, text := range []string{"a\nRUN id", "a\r\nFROM b", `a\`, `"]`, "cat <<END", "$HOME ${A:-b} 'c'", "a\u2028#b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// JSON replaces invalid UTF-8, and the config holds neither that nor NUL.
		encoded, _ := json.Marshal(strings.ReplaceAll(text, "\x00", ""))
		if json.Unmarshal(encoded, &text) != nil || text == "" || len(text) > 4096 {
			return
		}
		build := site()
		plain, err := static.Site(build, folder{})
		want, _ := parse(t, plain, err)
		build.Static.Command, build.Static.Output = text, text
		written, err := static.Site(build, folder{})
		names, words := parse(t, written, err)
		if !slices.Equal(names, want) || words[slices.Index(names, "RUN")][2] != text {
			t.Errorf("%q gives:\n%s", text, written)
		}

		written, err = static.WithFiles(spec.Build{Base: "nginx", Files: []spec.RepositoryFile{{Path: "/" + text}}})
		names, words = parse(t, written, err)
		target, _, err := shell.NewLex('\\').ProcessWord(words[1][1], shell.EnvsFromSlice([]string{"HOME=/root"}))
		if !slices.Equal(names, []string{"FROM", "COPY"}) || target != "/"+text {
			t.Errorf("%q is copied to %q (%v):\n%s", text, target, err, written)
		}
	})
}
