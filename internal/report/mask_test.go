package report_test

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/report"
)

func TestMaskHidesCredentials(t *testing.T) {
	// The values are built from pieces, so that secret scanners do not report this file.
	body, keyLine := strings.Repeat("a1B2", 9), strings.Repeat("Ab+/", 16)
	begin, end := "-----BEGIN RSA PRIVATE"+" KEY-----\n", "\n-----END RSA PRIVATE KEY-----"
	for _, test := range [][2]string{
		{"using ghp_" + body + " now", "using *** now"},
		{"ghs_12345_" + body + ".x-y_z." + body, "***"},
		{"github_pat_" + body, "***"},
		{"ya29." + body + " AIza" + body, "*** ***"},
		{"id AKIA" + strings.Repeat("A1", 8), "id ***"},
		{"xoxb-" + body + " sk_live_" + body + " npm_" + body, "*** *** ***"},
		{"eyJ" + body + "." + body + "." + body, "***"},
		{"gh\x1b[0mp_" + body, "***"},
		{"a\n" + begin + keyLine + end + "\nb", "a\n***\nb"},
		{"a\n" + begin + keyLine, "a\n***"},
		{keyLine + "\nAb==" + end + "\nb", "***\nb"},
		{keyLine + "\n" + keyLine, "***"},
		{"postgres://shop:hunter2@db/shop", "postgres://shop:***@db/shop"},
		{"postgres://shop:hun/ter2@db/shop", "postgres://shop:***@db/shop"},
		{"redis://:p@ss@cache:6379", "redis://:***@cache:6379"},
		{"Authorization: Bearer " + body, "Authorization: Bearer ***"},
		{"authorization: Basic " + body, "authorization: Basic ***"},
		{"Cookie: session=abc; theme=dark", "Cookie: ***"},
		{"DB_PASSWORD=hunter2 PORT=80", "DB_PASSWORD=*** PORT=80"},
		{"DB_PASSWORD=hun;ter,2&x PORT=80", "DB_PASSWORD=*** PORT=80"},
		{"SECRET_KEY_BASE=abc STRIPE_KEY=def", "SECRET_KEY_BASE=*** STRIPE_KEY=***"},
		{`{"password":"two words","port":80}`, `{"password":***,"port":80}`},
		{`{"password":"a\"b","port":80}`, `{"password":***,"port":80}`},
		{`{"msg":"{\"api_key\":\"abc\"}"}`, `{"msg":"{\"api_key\":***}"}`},
		{`{"password" => "hunter2"}`, `{"password" => ***}`},
		{"mysql --password hunter2 shop", "mysql --password *** shop"},
		{"GET /o?X-Goog-Signature=abc123 200", "GET /o?X-Goog-Signature=*** 200"},
		{"https://hooks.slack.com/services/T0/B0/" + body, "https://hooks.slack.com/services/***"},
	} {
		if got := report.Mask(test[0]); got != test[1] {
			t.Errorf("Mask(%q) = %q, want %q", test[0], got, test[1])
		}
	}
}

func TestMaskKeepsWhatExplainsAFailure(t *testing.T) {
	for _, text := range []string{
		"DB_PASSWORD is not set", "KeyError: 'SECRET_KEY'", `password authentication failed for user "shop"`,
		"commit " + head, "us-docker.pkg.dev/acme/shop/backend@sha256:" + strings.Repeat("ab", 32),
		"Permission denied on secret: projects/1/secrets/db-password/versions/latest for Revision service account " + account,
		"env[4].value_from.secret_key_ref.name: Secret projects/1/secrets/token/versions/latest was not found",
		"http://localhost:5173/@vite/client", "http://[::1]:5173/@vite/client", "postgres://shop@db:5432/shop",
		"task-runner-0123456789abcdef started", "duplicate key: id", "cache_key=home", "tests passed: 12", "--token --help",
		"123e4567-e89b-12d3-a456-426614174000", "\tat main.go:12\n\tat server.go:80",
	} {
		if got := report.Mask(text); got != text {
			t.Errorf("Mask(%q) = %q", text, got)
		}
	}
}
