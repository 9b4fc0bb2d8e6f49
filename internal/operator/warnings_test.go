package operator_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/spec"
)

// repositoryWith makes a repository with these files, and returns its root.
func repositoryWith(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	files[".git"] = "gitdir: elsewhere"
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// checkWarnings checks that a config is valid and has exactly these warnings. Each is a line's number, a
// space and a part of the cause.
func checkWarnings(t *testing.T, path, file string, sample operator.Sample, want ...string) {
	t.Helper()
	if _, err := operator.Plan(path, []byte(file), sample); err != nil {
		t.Errorf("%s\nis refused: %v", file, err)
	}
	got := operator.Warnings(path, []byte(file), sample)
	matches := func(warning config.Problem, want string) bool {
		line, cause, _ := strings.Cut(want, " ")
		return warning.File == path && fmt.Sprint(warning.Line) == line && strings.Contains(warning.Cause, cause)
	}
	if !slices.EqualFunc(got, want, matches) {
		t.Errorf("%s\ngives\n%v\nwant %q", file, got, want)
	}
}

func TestWarningsAboutTheRepositorysFiles(t *testing.T) {
	root := repositoryWith(t, map[string]string{
		"apps/shop/index.html": "",
		"ops/shop.Dockerfile":  "FROM scratch\n",
		"ops/proxy.conf":       "",
		"fixed/Dockerfile":     "FROM node AS small\nEXPOSE 8080\nFROM node\nEXPOSE 3000\n",
		"follows/Dockerfile":   "FROM node\nEXPOSE 3000\nCMD serve --listen $PORT\n",
		"two/Dockerfile":       "FROM node\nEXPOSE 3000 8080\n",
	})
	if err := os.Symlink(t.TempDir(), filepath.Join(root, "outside")); err != nil {
		t.Fatal(err)
	}
	for service, want := range map[string][]string{
		"build: {}": nil,
		"build: {context: apps/shop, dockerfile: ../../ops/shop.Dockerfile}": nil,

		"build: {context: gone,\n dockerfile: Gone}": {`2 "gone" is not a folder`, `3 "gone/Gone" is not a file`},
		"build: ops/proxy.conf":                      {"2 not a folder"},
		"build: outside":                             {"2 not a folder"},
		"build: {dockerfile: ops}":                   {"2 not a file"},
		"build: {target: release}":                   {"2 has no Dockerfile"},
		"build: ., sidecars: {api: {\n build: api}}": {`3 "api" is not a folder`},

		"static: apps/shop":                           nil,
		"static: {command: make, output: dist}":       nil,
		"static: site":                                {`2 "site" is not a folder`},
		"static: {context: apps/shop,\n output: out}": {`3 "apps/shop/out" is not a folder`},

		"image: nginx, files: {/etc/a: ops/proxy.conf, /srv: apps,\n /etc/b: b}": {`3 "b" is not in`},
		"build: ., sidecars: {p: {image: nginx, files: {/etc/b: ops/b}}}":        {`2 "ops/b" is not in`},

		"build: fixed":                            {"2 set port: 3000"},
		"build: fixed,\n port: 80":                {"3 port is 80, but"},
		"build: fixed, port: 3000":                nil,
		"build: {context: fixed, target: small}":  nil,
		"build: fixed, command: [serve, '$PORT']": nil,
		"build: follows":                          nil,
		"build: two":                              nil,
	} {
		checkWarnings(t, filepath.Join(root, "preview.yaml"), "services:\n  web: {"+service+"}", sample, want...)
	}
}

func TestPathsAreCheckedOnlyInARepository(t *testing.T) {
	const file = "services: {web: {build: gone}}"
	t.Chdir(t.TempDir())
	checkWarnings(t, "draft.yaml", file, sample)
	t.Chdir(repositoryWith(t, map[string]string{}))
	checkWarnings(t, filepath.Join(t.TempDir(), "draft.yaml"), file, sample, "1 not a folder")
	checkWarnings(t, filepath.Join(t.TempDir(), ".github", "preview.yaml"), file, sample)
}

func TestWarningsAboutAnInstance(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		mysql   = "sidecars: {\n store: {image: 'mysql:9'}}"
		migrate = "\nhooks:\n  migrate: {command: [up]}"
	)
	for rest, want := range map[string][]string{
		mysql + "}" + migrate: {"3 its own data", `5 migrate runs as a job with no sidecars`},

		mysql + ", max_instances: 1}" + migrate:                              {`5 cannot reach "store"`},
		mysql + ", max_instances: 1}":                                        nil,
		"sidecars: {q: {image: redis}}}" + migrate:                           {"2 its own data"},
		"sidecars: {pool: {image: acme/pool, port: 5432}}}" + migrate:        {`4 cannot reach "pool"`},
		"sidecars: {ui: {image: acme/postgres-ui}}}" + migrate:               nil,
		"}\n  db: {image: nginx, max_instances: 1, " + mysql + "}" + migrate: nil,

		"\n cpu: 0.5}":                                  {"3 one request at a time"},
		"cpu: 0.5, concurrency: 1}":                     nil,
		"sidecars: {a: {image: nginx,\n memory: 2Gi}}}": {"3 pairs 0.5 CPU with"},

		"sidecars: {a: {image: nginx}, b: {image: nginx}, c: {image: nginx}}}": {
			"2 the default policy would refuse this: cpu is 2.5",
		},
		"\n secrets: {KEY: mail-key}}":         {`3 does not allow "mail-key"`},
		"cpu: 8, memory: 4Gi}":                 {"2 no room for the guard", "2 max_cpu"},
		"cpu: 8, memory: 4Gi, access: public}": {"2 max_cpu"},
	} {
		checkWarnings(t, "preview.yaml", "services:\n  web: {build: ., "+rest, sample, want...)
	}
}

func TestAGivenPolicyReplacesTheDefaultPolicysWarnings(t *testing.T) {
	policy, err := config.ParsePolicy("policy.yaml", []byte(
		"rules: [{repositories: [acme/*], max_cpu: 4, database: {address: 'db:5432', user: bot, password_secret: p}}]"))
	if err != nil {
		t.Fatal(err)
	}
	bounded := sample
	bounded.Policy = policy
	// The hook can be meant for the database that the bot makes.
	checkWarnings(t, "preview.yaml", `services:
  web: {image: nginx, cpu: 2, max_instances: 1, sidecars: {docs: {image: mongo}}}
databases: {app: {}}
hooks: {migrate: {command: [up], secrets: {DATABASE_URL: {database: app}}}}`, bounded)
}

func TestEveryContainerOfThePlanHasAnImage(t *testing.T) {
	wanted, err := operator.Plan("preview.yaml", []byte(`services:
  site: {static: public}
  web:
    build: .
    command: serve --bind :$PORT
    workers: {jobs: {command: work}}
    sidecars:
      api: {build: api, args: [--port, $PORT], port: 9000}
      proxy: {image: nginx, files: {/etc/nginx/nginx.conf: nginx.conf}}
      cache: {image: "redis:8"}
  ready: {image: "caddy:2", workers: {cron: {command: cron}}}`), sample)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, service := range wanted {
		got = append(got, filepath.Base(service.Spec.Image))
		for _, sidecar := range service.Spec.Sidecars {
			got = append(got, sidecar.Name+"="+filepath.Base(sidecar.Image))
		}
	}
	want := []string{"site:to-be-built", "web:to-be-built",
		"api=" + spec.SidecarRole("web", "api") + ":to-be-built",
		"proxy=" + spec.SidecarRole("web", "proxy") + ":to-be-built",
		"cache=redis:8", "jobs=web:to-be-built", "caddy:2", "cron=caddy:2"}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the images are %q, want %q", got, want)
	}
	web := wanted[1].Spec
	if words := slices.Concat(web.Command, web.Args); !slices.Equal(words, []string{"serve", "--bind", ":8080"}) {
		t.Errorf("the command is %q", words)
	}
}
