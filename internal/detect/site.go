package detect

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

var (
	hugoOutput   = regexp.MustCompile(`(?im)^publishDir\s*[=:]\s*["']?([\w./-]+)`)
	mkdocsOutput = regexp.MustCompile(`(?m)^site_dir:\s*["']?([\w./-]+)`)
	mkdocsPlugin = regexp.MustCompile(`(?m)^\s*-\s*(mkdocstrings|glightbox|minify|redirects|macros|awesome-pages)\b`)
)

func readHugo(repo *repository, dir string) *facts {
	source := repo.first(dir, "hugo.toml", "hugo.yaml", "hugo.yml", "hugo.json", "config/_default/hugo.toml",
		"config/_default/hugo.yaml", "config/_default/config.toml", "config/_default/config.yaml")
	if old := repo.first(dir, "config.toml", "config.yaml"); source == "" && repo.isDir(path.Join(dir, "content")) {
		if text := repo.text(old); strings.Contains(strings.ToLower(text), "baseurl") {
			source = old
		}
	}
	if source == "" {
		return nil
	}
	f := &facts{source: source, dir: dir, kind: "a Hugo site", static: &Static{
		Context: dir, Image: "ghcr.io/gohugoio/hugo:latest", Command: "hugo --baseURL /",
		Output: cmp.Or(submatch(hugoOutput, repo.text(source)), "public"),
	}}
	if repo.isFile(path.Join(dir, "package.json")) {
		f.static.Command = "npm install && " + f.static.Command
	}
	if repo.isFile(".gitmodules") {
		f.note(Needed, "the theme as a Hugo module or as plain files, if it is a Git submodule now")
	}
	return f
}

func readJekyll(repo *repository, dir string) *facts {
	source := repo.first(dir, "_config.yml", "_config.yaml")
	gemfile := repo.code(path.Join(dir, "Gemfile"))
	command := "bundle install && bundle exec jekyll build --baseurl ''"
	switch {
	case source == "" || strings.Contains(repo.text(path.Join(dir, "package.json")), `"hexo"`):
		return nil
	case strings.TrimSpace(gemfile) == "":
		command = "gem install --no-document github-pages && jekyll build --baseurl ''"
	}
	return &facts{source: source, dir: dir, kind: "a Jekyll site",
		static: &Static{Context: dir, Image: "ruby:3.3", Command: command, Output: "_site"}}
}

func readMkDocs(repo *repository, dir string) *facts {
	source := repo.first(dir, "mkdocs.yml", "mkdocs.yaml")
	if source == "" {
		return nil
	}
	text, install := repo.code(source), "mkdocs"
	if strings.Contains(text, "material") {
		install = "mkdocs-material"
	}
	for _, match := range mkdocsPlugin.FindAllStringSubmatch(text, 6) {
		install += " " + cmp.Or(map[string]string{"mkdocstrings": "mkdocstrings-python", "glightbox": "mkdocs-glightbox",
			"redirects": "mkdocs-redirects"}[match[1]], "mkdocs-"+match[1]+"-plugin")
	}
	for _, name := range []string{"requirements.txt", "requirements-docs.txt", "docs/requirements.txt"} {
		if strings.Contains(repo.text(path.Join(dir, name)), "mkdocs") {
			install = "-r " + name
		}
	}
	return &facts{source: source, dir: dir, kind: "an MkDocs site", static: &Static{
		Context: dir, Image: "python:3.13", Command: "pip install " + install + " && mkdocs build",
		Output: cmp.Or(submatch(mkdocsOutput, text), "site"),
	}}
}

// readHTML finds a site that needs no build.
func readHTML(repo *repository) *facts {
	source := repo.first(".", "index.html", "public/index.html", "docs/index.html", "site/index.html", "www/index.html",
		"html/index.html", "src/index.html", "dist/index.html")
	if source == "" {
		return nil
	}
	return &facts{source: source, dir: ".", kind: "plain HTML", static: &Static{Output: path.Dir(source)}}
}
