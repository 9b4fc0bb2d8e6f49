package config

import (
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestRenderFiles(t *testing.T) {
	text := "services: {web: {image: 'caddy:${pr}', files: {/etc/b: ./ops/b/, /etc/a: ops/proxy/a.conf}}}"
	service := mustRender(t, text, targetUnder(t)).Services[0]
	wantEqual(t, "image", service.Spec.Image, "")
	wantEqual(t, "moving tag", service.MovingTag, false)
	wantEqual(t, "build", service.Build, &spec.Build{
		Context: "ops", Base: "docker.io/library/caddy:69",
		Files: []spec.RepositoryFile{{Path: "/etc/a", Source: "ops/proxy/a.conf"}, {Path: "/etc/b", Source: "ops/b"}},
	})
	for files, want := range map[string]string{
		"/a: a/b/c": "a/b", "/a: a": ".", "/a: .": ".", "/a: ab/c, /b: a/c": ".", "/a: a/b, /b: a/b/c/d": "a",
	} {
		plan := mustRender(t, serviceWith("files: {"+files+"}"), targetUnder(t))
		wantEqual(t, files, plan.Services[0].Build.Context, want)
	}
}

func TestRenderBuiltSidecars(t *testing.T) {
	text := serviceWith("sidecars:",
		"  api: {build: {context: api, secrets: {T: preview-t}}, env: {PORT: 81}, args: $PORT}",
		"  proxy: {image: nginx, files: {/etc/nginx/nginx.conf: proxy/nginx.conf}}")
	service := mustRender(t, text, targetUnder(t, "secrets: [preview-*]")).Services[0]
	wantEqual(t, "builds", service.SidecarBuilds, map[string]*spec.Build{
		"api": {Context: "api", Secrets: []spec.EnvVar{{Name: "T", Secret: "preview-t", Version: "latest"}}},
		"proxy": {
			Context: "proxy", Base: "docker.io/library/nginx:latest",
			Files: []spec.RepositoryFile{{Path: "/etc/nginx/nginx.conf", Source: "proxy/nginx.conf"}},
		},
	})
	wantEqual(t, "sidecars", service.Spec.Sidecars, []spec.Sidecar{
		{
			Name: "api", Args: []string{"81"}, Env: []spec.EnvVar{{Name: "PORT", Value: "81"}},
			MilliCPU: 500, MemoryBytes: 512 << 20,
		},
		{Name: "proxy", MilliCPU: 500, MemoryBytes: 512 << 20},
	})

	fork := targetUnder(t)
	fork.Fork = true
	wantEqual(t, "a fork's build secrets", mustRender(t, text, fork).Services[0].SidecarBuilds["api"].Secrets, nil)
	_, err := mustParse(t, text).Render(targetUnder(t, "registries: [docker.io/library/caddy]"))
	wantProblems(t, err, `5:48 "preview-t"`, "6:22 images from")
}

func TestParseRefusesBadFiles(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith("files: {a: a, /b: ../b, /c: /c}"), "4:13 must start with /", "4:23 inside the repository",
			"4:33 inside the repository"},
		{serviceWith("sidecars: {a: {build: ., files: {/a: a}}}"), "4:37 COPY the file"},
		{serviceWith("files: {/a/b: a}", "volumes: {v: {}}", "mounts: {/a: v}"), "4:13 the mount on line 6"},
		{serviceWith("files: {/a/b: a}", "secret_files: {/a/c: s}"), "4:13 the secret file on line 5"},
	})
}
