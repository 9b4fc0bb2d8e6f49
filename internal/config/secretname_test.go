package config

import "testing"

func TestSecretVersionNameTakesEveryFormOfAPolicy(t *testing.T) {
	for text, want := range map[string]string{
		"admin":                        "projects/here/secrets/admin/versions/latest",
		"admin:3":                      "projects/here/secrets/admin/versions/3",
		"projects/there/secrets/admin": "projects/there/secrets/admin/versions/latest",
		"projects/there/secrets/admin/versions/2": "projects/there/secrets/admin/versions/2",
	} {
		if got, err := SecretVersionName(text, "here"); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}
