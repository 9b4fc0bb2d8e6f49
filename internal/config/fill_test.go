package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// longBranch is a target in which ${branch} becomes 250 bytes.
func longBranch(t *testing.T) Target {
	target := targetUnder(t, `secrets: ["*"]`)
	target.Branch = strings.Repeat("b", 250)
	return target
}

// branchAnchorLine returns a first line for a config. It anchors a value with n ${branch} variables,
// at column 6.
func branchAnchorLine(n int) string { return "x-v: &v '/" + strings.Repeat("${branch}", n) + "'\n" }

func entries(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "{" + strings.Join(items, ", ") + "}"
}

func TestOneValueIsMeasuredWithItsVariablesFilledIn(t *testing.T) {
	for _, setting := range []string{
		"args: [*v]", "env: {A: *v}", "startup_probe: {http: {path: *v}}", "liveness_probe: {grpc: {service: *v}}",
		"sidecars: {s: {image: redis, port: 1, startup_probe: {http: {headers: {A: *v}}}}}",
	} {
		mustRender(t, branchAnchorLine(131)+serviceWith(setting), longBranch(t))
		_, err := mustParse(t, branchAnchorLine(132)+serviceWith(setting)).Render(longBranch(t))
		wantProblems(t, err, "1:6 limit of 32768 bytes")
	}
}

func TestVariablesDoNotMultiplyAFile(t *testing.T) {
	list, values := "["+strings.Repeat("*v,", 880)+"]", entries(800, "A%d: *v")
	for name, text := range map[string]string{
		"args":       serviceWith("args: " + list),
		"env":        serviceWith("env: " + values),
		"sidecar":    serviceWith("sidecars: {s: {image: redis, command: " + list + "}}"),
		"probe":      serviceWith("startup_probe: {http: {headers: " + values + "}}"),
		"hook":       oneService + "hooks: {setup: {args: " + list + "}}",
		"build args": "services: " + entries(2, "s%d: {build: {args: "+entries(32, "A%d: *v")+"}}"),
		"services":   "services: " + entries(5, "s%d: {image: redis, args: [*v,*v,*v,*v,*v,*v,*v,*v]}"),
	} {
		target := longBranch(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := mustParse(t, branchAnchorLine(131)+text).Render(target)
		runtime.ReadMemStats(&after)
		const want = "preview.yaml:1:6: with this value, the file's values pass the limit of 1 MiB"
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 24<<20 {
			t.Errorf("%s: allocated %d MiB", name, used>>20)
		}
	}
}
