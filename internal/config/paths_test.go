package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestPathsMatchAsInGitHubActions(t *testing.T) {
	for _, test := range []struct{ paths, yes, no string }{
		{`api/**`, "api/a/b.go", "apis/b.go"},
		{`./api/`, "api/a/b.go", "web/api/b.go"},
		{`"*.go"`, "a.go", "a/b.go"},
		{`"**.js"`, "a/b/c.js", "a.json"},
		{`"**/test/**/*.{js,ts}"`, "test/a.ts", "test/a.go"},
		{`go.mod`, "go.mod", "go.mod.old"},
		{`"api/**", "!**/*.md"`, "api/a.go", "api/a.md"},
		{`"api/**", "!**/*.md", api/keep.md`, "api/keep.md", "api/a.md"},
		{`"!api/a", "api/**"`, "api/a", "web/a"},
	} {
		file := mustParse(t, serviceWith("paths: ["+test.paths+"]"))
		wantEqual(t, test.paths, file.Select([]string{test.no, test.yes, test.no}), []string{"backend"})
		wantEqual(t, test.paths, file.Select([]string{test.no}), []string{})
		wantEqual(t, test.paths, file.UsesPaths(), true)
	}
	plain := mustParse(t, oneService)
	wantEqual(t, "UsesPaths", plain.UsesPaths(), false)
	wantEqual(t, "no paths", plain.Select(nil), []string{"backend"})
}

const linkedServices = `services:
  a: {paths: a, build: {args: {B: "${services.b.url}"}}}
  b: {paths: b, build: ., sidecars: {s: {image: caddy, args: "${services.c.url}"}}}
  c: {paths: c, build: ., args: ["${services.b.url}", "${services.web.url}"]}
  web: {paths: web, build: ., fallback_url: "https://staging.test", args: "${services.a.url}"}
  d: {paths: d, build: .}
  routed: {paths: routed, build: .}
primary: web
routes: {/: web, /r: routed}
hooks: {setup: {service: d, args: "${services.c.url}"}}
`

func TestSelectFollowsReferences(t *testing.T) {
	file := mustParse(t, linkedServices)
	for changed, want := range map[string]string{
		"a":      "a b c routed",
		"c":      "b c routed",
		"web":    "a b c web routed",
		"d":      "b c d routed",
		"routed": "routed",
		"other":  "",
	} {
		wantEqual(t, changed, strings.Join(file.Select([]string{changed}), " "), want)
	}
}

func TestRenderLeavesServicesOut(t *testing.T) {
	target := targetUnder(t)
	target.Gateway, target.Only, target.URLs["b"] = testGateway, []string{"routed", "c", "b"}, "https://b.test"
	plan := mustRender(t, linkedServices, target)
	wantEqual(t, "services", len(plan.Services), 3)
	wantEqual(t, "primary", plan.Primary, "b")
	wantEqual(t, "URLs", plan.Services[1].Spec.Args, []string{"https://b.test", "https://staging.test"})
	wantEqual(t, "references", plan.Services[1].Refers, []string{"b"})
	wantEqual(t, "the target's URL", target.URLs["web"], "https://web.test")
	target.Only = []string{}
	wantEqual(t, "none", len(mustRender(t, linkedServices, target).Services), 0)
}

func TestParseRefusesBadPaths(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith(`paths: ["a[", ../a, "!"]`), "4:13 closed", "4:19 root", "4:25 must be a pattern"},
		{serviceWith(`paths: "{a,b}{c,d}"`), "4:12 one { }"},
		{serviceWith(`paths: "!a"`), "4:12 only patterns with !"},
		{serviceWith("paths: [" + repeat(51, "a%d, ") + "]"), "4:5 the limit is 50"},
		{serviceWith("fallback_url: staging.test"), "4:19 must be an address"},
		{serviceWith("fallback_url: javascript://a"), "4:19 must be an address"},
		{serviceWith("fallback_url: https://a:b@staging.test"), "4:19 no password"},
		{serviceWith("fallback_url: https://staging.test/${pr}"), "4:19 variable"},
	})
}

// manyPaths returns ten services and 6,000 files, none of which match.
func manyPaths(t testing.TB, patterns, name string) (*File, []string) {
	changed := make([]string, 6000)
	for i := range changed {
		changed[i] = fmt.Sprintf("%s%d.go", name, i)
	}
	return mustParse(t,
		"x-s: &s {build: ., paths: ["+patterns+"]}\nservices:\n"+repeat(MaxServices, "  s%d: *s\n")), changed
}

func usualPaths(t testing.TB) (*File, []string) {
	return manyPaths(t, repeat(40, `"libs/p%d/**", `)+`"**/*.proto", "**/package.json", "!**/*.md", "!**/testdata/**"`,
		"services/billing/internal/invoices/render/page")
}

func costlyPaths(t testing.TB) (*File, []string) {
	return manyPaths(t, repeat(maxPatterns, `"*`+strings.Repeat("a", 120)+`[b]%d", `), strings.Repeat("a", 240))
}

func TestSelectDeploysEverythingOnlyWhenMatchingIsTooCostly(t *testing.T) {
	file, changed := usualPaths(t)
	wantEqual(t, "usual patterns", len(file.Select(changed)), 0)
	file, changed = costlyPaths(t)
	wantEqual(t, "costly patterns", len(file.Select(changed)), MaxServices)
}

func BenchmarkSelect(b *testing.B) {
	for name, input := range map[string]func(testing.TB) (*File, []string){"usual": usualPaths, "costly": costlyPaths} {
		file, changed := input(b)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				file.Select(changed)
			}
		})
	}
}

func TestFallbackIsInUseOnlyIfSomethingLeadsToIt(t *testing.T) {
	routed := mustParse(t, linkedServices)
	unrouted := mustParse(t, strings.Replace(linkedServices, "/: web, ", "/: d, ", 1))
	wantEqual(t, "a route", routed.FallbackInUse("web", []string{"routed"}), "https://staging.test")
	wantEqual(t, "a selected service", unrouted.FallbackInUse("web", []string{"c"}), "https://staging.test")
	wantEqual(t, "nothing", unrouted.FallbackInUse("web", []string{"routed"}), "")
}
