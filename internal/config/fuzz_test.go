package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

// checkWellFormed fails unless err is a short list of positioned one-line problems.
func checkWellFormed(t *testing.T, err error) {
	t.Helper()
	problems, _ := errors.AsType[Problems](err)
	if len(problems) == 0 || len(problems) > MaxProblems+1 {
		t.Fatalf("%d problems in %v", len(problems), err)
	}
	for _, p := range problems {
		hasPosition := p.Line >= 1 && p.Column >= 1
		isOneLine := p.Cause != "" && !strings.ContainsAny(p.Cause, "\r\n")
		if !hasPosition || !isOneLine || strings.Contains(p.Cause, "%!s(") {
			t.Fatalf("malformed problem %#v", p)
		}
	}
}

// FuzzParseAndRender checks that no file and no branch name gets past the policy.
func FuzzParseAndRender(f *testing.F) {
	f.Add(readFile(f, "testdata/preview.yaml"), "main")
	f.Add("x-a: &a {image: 'caddy:${branch}'}\nservices: {web: {<<: *a, secrets: {A: 'preview-${branch}'}}}", "a/b")
	f.Add(serviceWith("service_account: ${branch}", "cloud_sql: ${branch}:r:acme-db"),
		"svc-a@acme-uat.iam.gserviceaccount.com")
	f.Add(readFile(f, "testdata/policy.yaml"), "")
	f.Add(serviceWith("sidecars: {db: {image: caddy, port: 1, secret_files: {/a/b: 'preview-${branch}'}, mounts: "+
		"{/v: v}}}", "volumes: {v: {}}"), "main")
	f.Add("services: {web: {build: web, paths: [a/**]}}\nroutes: {/: web}\n"+
		"hooks: {setup: {args: a, secrets: {A: '${branch}'}}}", "preview-a")
	f.Add(serviceWith(`command: serve -p $PORT 'a b' "${branch}"`, "files: {/a: b/c}",
		"workers: {w: {command: 'a ${X:-1} | b ${host}', secrets: {A: 'preview-${branch}'}}}",
		"sidecars: {a: {build: {secrets: {A: preview-a}}, env: {PORT: 1}, depends_on: main}}"), "a")
	f.Add(staticWith("{command: 'make ${branch}', output: dist, image: 'caddy:${branch}'}", "env: {A: a}"), "a")
	target := targetUnder(f, "secrets: [preview-*]", "service_accounts: [svc-*@acme-uat.iam.gserviceaccount.com]",
		"networks: [acme-*]",
		"registries: [us-docker.pkg.dev/acme/**, docker.io/library/caddy]")
	allowed := func(image string) bool {
		inAllowedRegistry := strings.HasPrefix(image, "us-docker.pkg.dev/acme") ||
			strings.HasPrefix(image, "docker.io/library/caddy")
		return inAllowedRegistry && !strings.Contains(image, "/../")
	}
	f.Fuzz(func(t *testing.T, text, branch string) {
		if _, err := ParsePolicy("policy.yaml", []byte(text)); err != nil {
			checkWellFormed(t, err)
		}
		file, err := Parse("preview.yaml", []byte(text))
		if err != nil {
			checkWellFormed(t, err)
			return
		}
		target := target
		target.Branch, target.Gateway, target.Only = branch, testGateway, file.Select([]string{branch, "a/b"})
		plan, err := file.Render(target)
		if err != nil {
			checkWellFormed(t, err)
		}
		for _, service := range plan.Services {
			s := service.Spec
			cpu, memory, secrets := s.MilliCPU, s.MemoryBytes, s.Secrets()
			imageOK := (service.Build != nil && s.Image == "") || allowed(s.Image)
			instancesOK := s.MinInstances <= s.MaxInstances && s.MaxInstances <= 3
			allowedAccount := strings.HasPrefix(s.Account, "svc-") &&
				strings.HasSuffix(s.Account, "@acme-uat.iam.gserviceaccount.com")
			ok := imageOK && instancesOK && (s.Account == testAccount || allowedAccount)
			for _, sidecar := range s.Sidecars {
				cpu, memory = cpu+sidecar.MilliCPU, memory+sidecar.MemoryBytes
				switch {
				case slices.Contains(service.Workers, sidecar.Name):
					ok = ok && sidecar.Image == s.Image
				case service.SidecarBuilds[sidecar.Name] != nil:
					ok = ok && sidecar.Image == ""
				default:
					ok = ok && allowed(sidecar.Image)
				}
			}
			for _, build := range append(slices.Collect(maps.Values(service.SidecarBuilds)), service.Build) {
				if build == nil {
					continue
				}
				ok = ok && (build.Base == "" || allowed(build.Base))
				ok = ok && (build.Static == nil || build.Static.Image == "" || allowed(build.Static.Image))
				for _, secret := range build.Secrets {
					secrets = append(secrets, secret.Secret)
				}
			}
			ok = ok && cpu <= 2000 && memory <= 4<<30
			for _, hook := range plan.Hooks {
				secrets = append(secrets, hook.Job.Secrets()...)
			}
			for _, secret := range secrets {
				ok = ok && strings.HasPrefix(secret, "preview-") && !strings.Contains(secret, "/")
			}
			for _, instance := range s.CloudSQL {
				ok = ok &&
					(strings.HasPrefix(instance, target.Project+":") || strings.HasPrefix(instance, target.ProjectNumber+":"))
			}
			if !ok {
				t.Fatalf("outside the policy: %+v", s)
			}
		}
	})
}
