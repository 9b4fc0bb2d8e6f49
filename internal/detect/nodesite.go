package detect

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

// siteBuilders are the Node.js tools that make static files. Frameworks come before the bundlers they use.
var siteBuilders = []struct {
	dependency, kind, output string
	spa                      bool
}{
	{"@docusaurus/core", "a Docusaurus site", "build", false},
	{"gatsby", "a Gatsby site", "public", false},
	{"@11ty/eleventy", "an Eleventy site", "_site", false},
	{"hexo", "a Hexo site", "public", false},
	{"react-scripts", "a Create React App site", "build", true},
	{"@vue/cli-service", "a Vue site", "dist", true},
	{"ember-cli", "an Ember site", "dist", true},
	{"vite", "a Vite site", "dist", true},
	{"@rsbuild/core", "an Rsbuild site", "dist", true},
	{"parcel", "a Parcel site", "dist", true},
	{"webpack-dev-server", "a webpack site", "dist", true},
}

var (
	outDir        = regexp.MustCompile(`\b(?:outDir|distDir)\s*:\s*["']([\w./-]+)["']`)
	eleventyOut   = regexp.MustCompile(`\boutput\s*:\s*["']([\w./-]+)["']`)
	nextExport    = regexp.MustCompile(`output\s*:\s*["']export["']`)
	astroServer   = regexp.MustCompile(`output\s*:\s*["'](?:server|hybrid)["']`)
	noServerSide  = regexp.MustCompile(`\bssr\s*:\s*false`)
	viteLibrary   = regexp.MustCompile(`\blib\s*:\s*\{`)
	angularOutput = regexp.MustCompile(`"outputPath"\s*:\s*(?:\{[^}]*?"base"\s*:\s*)?"([^"]+)"`)
	angularName   = regexp.MustCompile(`"projects"\s*:\s*\{\s*"([^"]+)"`)
	vitepressRoot = regexp.MustCompile(`vitepress build(?: +([\w./][\w./-]*))?`)
)

// site returns the static site that the package builds, or nil. The site's Command is empty if the
// build script makes it.
func (p *nodePackage) site() (kind string, _ *Static) {
	if kind, site, decided := p.frameworkSite(); decided {
		return kind, site
	}
	if _, start := p.server(); start != "" && (p.uses(httpLibraries...) || p.usesServerFramework()) {
		return "", nil
	}
	for _, builder := range siteBuilders {
		if !p.uses(builder.dependency) || p.Scripts["build"] == "" {
			continue
		}
		site := &Static{Output: builder.output, SPA: builder.spa}
		switch builder.dependency {
		case "vite":
			config := p.config("vite")
			hasPage := p.repo.first(p.dir, "index.html", "src/index.html") != ""
			if !hasPage || viteLibrary.MatchString(config) {
				continue
			}
			site.Output = cmp.Or(strings.TrimPrefix(submatch(outDir, config), "../"), site.Output)
		case "@11ty/eleventy":
			config := p.config("eleventy") + p.repo.code(path.Join(p.dir, ".eleventy.js"))
			site.Output = cmp.Or(submatch(eleventyOut, config), site.Output)
		}
		return builder.kind, site
	}
	for _, script := range []string{"build", "docs:build", "build:docs"} {
		if match := vitepressRoot.FindStringSubmatch(p.Scripts[script]); match != nil {
			output := path.Join(match[1], ".vitepress/dist")
			return "a VitePress site", &Static{Command: p.manager() + " run " + script, Output: output}
		}
	}
	return "", nil
}

func (p *nodePackage) usesServerFramework() bool {
	for _, server := range nodeServers {
		if p.uses(server.dependency) {
			return true
		}
	}
	return false
}

// frameworkSite decides for the frameworks that can make either a static site or a server.
func (p *nodePackage) frameworkSite() (kind string, _ *Static, decided bool) {
	build := p.Scripts["build"]
	switch {
	case build == "":
	case p.uses("next") && (nextExport.MatchString(p.config("next")) || strings.Contains(build, "next export")):
		return "a static Next.js site", &Static{Output: cmp.Or(submatch(outDir, p.config("next")), "out")}, true
	case p.uses("astro") && !p.uses("@astrojs/node") && !astroServer.MatchString(p.config("astro")):
		return "an Astro site", &Static{Output: cmp.Or(submatch(outDir, p.config("astro")), "dist")}, true
	case p.uses("nuxt") && strings.Contains(build, "generate"):
		return "a static Nuxt site", &Static{Output: ".output/public"}, true
	case p.uses("@sveltejs/adapter-static"):
		hasFallback := strings.Contains(p.config("svelte"), "index.html")
		return "a static SvelteKit site", &Static{Output: "build", SPA: hasFallback}, true
	case p.uses("@react-router/dev") && noServerSide.MatchString(p.config("react-router")):
		return "a React Router site", &Static{Output: "build/client", SPA: true}, true
	case p.uses("@angular/core") && p.repo.isFile(path.Join(p.dir, "angular.json")):
		config := p.repo.text(path.Join(p.dir, "angular.json"))
		output := cmp.Or(submatch(angularOutput, config), "dist/"+submatch(angularName, config))
		if strings.Contains(config, `:application"`) {
			output += "/browser"
		}
		return "an Angular site", &Static{Output: output, SPA: true}, true
	}
	return "", nil, false
}
