package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/static"
	"github.com/previewbot/previewbot/test/containers"
	"github.com/previewbot/previewbot/test/postgres"
)

// initAndStart runs `bot init`, then `bot try`, and returns the first result.
func (tr *tryRun) initAndStart(args ...string) string {
	tr.t.Helper()
	cmd := exec.CommandContext(tr.t.Context(), binary, "init")
	cmd.Dir, cmd.Env = tr.dir, tr.store.Env
	out, err := cmd.CombinedOutput()
	config, _ := os.ReadFile(filepath.Join(tr.dir, tryConfig)) // `bot try` reports a missing file.
	tr.t.Logf("%s\n%s", out, config)
	tr.must(err)
	tr.start(args...)
	return tr.next()
}

// answer requests a path as a program would, follows no redirect, and returns the status and the
// redirect's target or the body.
func (tr *tryRun) answer(result, path string) string {
	tr.t.Helper()
	link := tryLink.FindStringSubmatch(result)
	if link == nil {
		tr.t.Fatalf("there is no link in:\n%s", result)
	}
	port := link[1][strings.LastIndexByte(link[1], ':'):]
	request, err := http.NewRequestWithContext(tr.t.Context(), http.MethodGet, "http://127.0.0.1"+port+path, nil)
	tr.must(err)
	response, err := http.DefaultTransport.RoundTrip(request)
	tr.must(err)
	defer response.Body.Close()
	if target := response.Header.Get("Location"); target != "" {
		return fmt.Sprint(response.StatusCode, " ", target)
	}
	body, err := io.ReadAll(response.Body)
	tr.must(err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func (tr *tryRun) checkAnswers(result string, want map[string]string) {
	tr.t.Helper()
	for path, answer := range want {
		checkEqual(tr.t, path, tr.answer(result, path), answer)
	}
}

// generator stands in for a site generator. It is a dependency of the site, so only an install puts it on PATH.
const generator = `#!/usr/bin/env node
const fs = require("fs"), path = require("path");
for (const page of ["index.html", "about.html", "guide/index.html", "assets/a.js", "404.html", ".env"]) {
  fs.mkdirSync(path.dirname("dist/" + page), {recursive: true});
  fs.writeFileSync("dist/" + page, "built " + page, {mode: 0o600});
}
`

func TestInitThenTryServesAStaticSite(t *testing.T) {
	const dependencies = `"devDependencies": {"astro": "file:generator"}`
	tr := newTryRun(t, map[string]string{
		"package.json": `{"name": "site", "scripts": {"build": "astro build"}, ` + dependencies + `}`,
		"package-lock.json": `{"name": "site", "lockfileVersion": 3, "packages": {"": {` + dependencies + `},
			"generator": {"name": "astro", "version": "1.0.0", "dev": true, "bin": {"astro": "main.js"}},
			"node_modules/astro": {"resolved": "generator", "link": true}}}`,
		"generator/package.json": `{"name": "astro", "version": "1.0.0", "bin": {"astro": "main.js"}}`,
		"generator/main.js":      generator,
		".dockerignore":          "generator\n",
	})
	tr.store.AddNode(static.NodeImage)
	tr.store.AddNginx(static.ServerImage)
	result := tr.initAndStart()
	checkContains(t, result, "Preview ready", "Built as a static site", "npm ci")
	tr.checkAnswers(result, map[string]string{
		"/": "200 built index.html", "/about": "200 built about.html", "/about/": "200 built about.html",
		"/guide?a=b": "301 /guide/?a=b", "/guide/": "200 built guide/index.html", "/assets/a.js": "200 built assets/a.js",
		"/absent": "404 built 404.html", "/.env": "404 built 404.html",
	})
	tr.stop(os.Interrupt, 0)
}

func TestTryServesPlainFilesAndNamesAMissingOutput(t *testing.T) {
	tr := newTryRun(t, map[string]string{
		"index.html": "home", "404.html": "lost", "assets/a.css": "style", ".well-known/a": "known", ".env": "A=b",
	})
	tr.store.AddNginx(static.ServerImage)
	result := tr.initAndStart()
	tr.checkAnswers(result, map[string]string{
		"/": "200 home", "/.well-known/a": "200 known", "/absent": "404 lost", "/assets/": "404 lost",
		"/.env": "404 lost", "/.github/preview.yaml": "404 lost",
	})

	config := func(output string) string {
		return "services:\n  web:\n    port: 3000\n    env: {WORD: 'a \"b\"'}\n    static:\n      image: busybox:1.37\n" +
			"      command: |\n        mkdir 'o $x'\n        cat <<END > 'o $x/index.html'\n        $WORD\n        END\n" +
			"      spa: true\n      output: " + output + "\n"
	}
	tr.write(tryConfig, config("build"))
	checkContains(t, tr.enter(), "did not build", "as a static site", "no files in the output folder build.")
	tr.write(tryConfig, config("o $x"))
	tr.checkAnswers(tr.enter(), map[string]string{"/": `200 a "b"`, "/orders/7": `200 a "b"`, "/orders/": `200 a "b"`})
	tr.stop(os.Interrupt, 0)
}

func TestInitThenTryServesANodeApp(t *testing.T) {
	tr := newTryRun(t, map[string]string{
		"package.json": `{"name": "app", "scripts": {"start": "node server.js"}}`,
		"server.js":    `require("http").createServer((_, reply) => reply.end("from " + process.title)).listen(3000)`,
		"Dockerfile":   "FROM node:22\nWORKDIR /app\nCOPY . .\nEXPOSE 3000\nCMD [\"node\", \"server.js\"]\n",
	})
	tr.store.AddNode("docker.io/library/node:22")
	checkEqual(t, "the page", tr.visit(tr.initAndStart(), "/"), "from node")
	tr.stop(os.Interrupt, 0)
}

const composeFile = `services:
  proxy:
    image: nginx:1.28
    ports: ["8000:80"]
    volumes: ["./proxy.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [app]
  app:
    build: ./app
    expose: ["3000"]
    environment: &settings
      DATABASE_URL: postgres://shop:shop@db:5432/shop
    depends_on: [db]
  worker:
    build: ./app
    command: /work
    environment: *settings
    depends_on: [db]
  db:
    image: postgres:15
    environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: shop, POSTGRES_DB: shop}
`

func TestInitThenTryServesAComposeApp(t *testing.T) {
	tr := newTryRun(t, map[string]string{
		"compose.yaml": composeFile,
		"proxy.conf":   "server { listen 80; location / { proxy_pass http://app:3000/cgi-bin/page; } }\n",
		"app/Dockerfile": "FROM localhost/tools:1\nCOPY --chmod=755 page /www/cgi-bin/\n" +
			"COPY --chmod=755 work /\nEXPOSE 3000\nCMD httpd -f -p 3000 -h /www\n",
		"app/page": "#!/bin/sh\nprintf 'Content-Type: text/plain\\r\\n\\r\\n'\n" +
			`psql "$DATABASE_URL" -qAt -c 'SELECT note FROM jobs' 2>&1` + "\n",
		"app/work": "#!/bin/sh\n" +
			`psql "$DATABASE_URL" -c "CREATE TABLE jobs AS SELECT 'done by the worker' AS note" && exec sleep 600` + "\n",
	})
	tr.store.AddPostgres(postgres.New(t).Bin)
	tr.store.Podman("tag", containers.Postgres, "localhost/tools:1") // The application needs psql.
	tr.store.AddNginx("docker.io/library/nginx:1.28")
	result := tr.initAndStart("--postgres-image=" + containers.Postgres)
	checkContains(t, result, "Preview ready")
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	tr.must(sandbox.Until(ctx, func() bool { return tr.answer(result, "/") == "200 done by the worker" }))
	tr.stop(os.Interrupt, 0)
}

const builtSidecarConfig = `
services:
  web:
    image: busybox:1.37
    command: sh /www/start
    files: {/www: site, "/www/it's \"a\" b.txt": notes/a.txt}
    env: {WORD: inherited}
    volumes: {shared: {}}
    mounts: {/shared: shared}
    workers:
      jobs: {command: 'cat /www/it*; echo "worker has $WORD"; exec sleep 600'}
    sidecars:
      api: {build: api, port: 9000}
`

func TestTryBuildsSidecarsAndAddsFiles(t *testing.T) {
	const api = tryBaseImage + "COPY index.html /api/\nCMD httpd -f -p 9000 -h /api\n"
	tr := newTryRun(t, map[string]string{
		tryConfig: builtSidecarConfig, "notes/a.txt": "a note\n", "api/Dockerfile": api, "api/index.html": "first",
		"site/start": "wget -qO /www/index.html http://api:9000 && ping -c1 main | head -1; httpd -f -p $PORT -h /www\n",
	})
	tr.start()
	result := tr.next()
	checkEqual(t, "the page", tr.answer(result, "/"), "200 first")
	checkEqual(t, "the file", tr.answer(result, "/it's%20%22a%22%20b.txt"), "200 a note")
	checkContains(t, tr.text(), "[build web_api] ", "PING main (127.0.0.1)", "/jobs] a note", "worker has inherited")

	tr.write("api/Dockerfile", api+"RUN false\n")
	checkContains(t, tr.enter(), "web has a sidecar, `api`, that did not build")

	tr.write("api/Dockerfile", api)
	tr.write("api/index.html", "second")
	if result = tr.enter(); strings.Contains(result, "[build web] ") {
		t.Errorf("the service's own image was built again:\n%s", result)
	}
	checkEqual(t, "the page", tr.answer(result, "/"), "200 second")
	tr.stop(os.Interrupt, 0)
}
