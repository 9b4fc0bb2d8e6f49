package config

import (
	"errors"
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
		if p.Line < 1 || p.Column < 1 || p.Cause == "" || strings.ContainsAny(p.Cause, "\r\n") || strings.Contains(p.Cause, "%!s(") {
			t.Fatalf("malformed problem %#v", p)
		}
	}
}

// FuzzParseAndRender checks that no file and no branch name gets past the policy.
func FuzzParseAndRender(f *testing.F) {
	f.Add(readFile(f, "testdata/preview.yaml"), "main")
	f.Add("x-a: &a {image: 'caddy:${branch}'}\nservices: {web: {<<: *a, secrets: {A: 'preview-${branch}'}}}", "a/b")
	f.Add(with("service_account: ${branch}", "cloud_sql: ${branch}:r:acme-db"), "svc-a@acme-uat.iam.gserviceaccount.com")
	f.Add(readFile(f, "testdata/policy.yaml"), "")
	target := targetUnder(f, "secrets: [preview-*]", "service_accounts: [svc-*@acme-uat.iam.gserviceaccount.com]", "networks: [acme-*]",
		"registries: [us-docker.pkg.dev/acme/**, docker.io/library/caddy]")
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
		target.Branch = branch
		plan, err := file.Render(target)
		if err != nil {
			checkWellFormed(t, err)
		}
		for _, service := range plan.Services {
			s := service.Spec
			ok := s.MilliCPU <= 2000 && s.MemoryBytes <= 4<<30 && s.MinInstances <= s.MaxInstances && s.MaxInstances <= 3 &&
				(strings.HasPrefix(s.Image, "us-docker.pkg.dev/acme") || strings.HasPrefix(s.Image, "docker.io/library/caddy")) &&
				!strings.Contains(s.Image, "/../") &&
				(s.Account == testAccount || strings.HasPrefix(s.Account, "svc-") && strings.HasSuffix(s.Account, "@acme-uat.iam.gserviceaccount.com"))
			for _, e := range s.Env {
				ok = ok && (e.Secret == "" || strings.HasPrefix(e.Secret, "preview-") && !strings.Contains(e.Secret, "/"))
			}
			for _, instance := range s.CloudSQL {
				ok = ok && (strings.HasPrefix(instance, target.Project+":") || strings.HasPrefix(instance, target.ProjectNumber+":"))
			}
			if !ok {
				t.Fatalf("outside the policy: %+v", s)
			}
		}
	})
}
