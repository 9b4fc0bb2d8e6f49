package gcp

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"cloud.google.com/go/auth"

	"github.com/previewbot/previewbot/internal/fault"
)

type fakeToken struct{}

func (fakeToken) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: "fake-token"}, nil
}

func TestOnlyGooglesRegistriesGetCredentials(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	for host, want := range map[string]bool{
		"gcr.io": true, "eu.gcr.io": true, "us-docker.pkg.dev": true, "europe-west1-docker.pkg.dev": true,
		"docker.io": false, "ghcr.io": false, "notgcr.io": false, "gcr.io.example.test": false, "gcr.io:8443": false,
		"us-docker.pkg.dev.example.test": false, "us-docker-pkg.dev": false,
	} {
		sent := false
		registry := NewRegistry(&Connection{
			credentials: auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: fakeToken{}}),
			plain: &http.Client{Transport: inMemory(func(w http.ResponseWriter, r *http.Request) {
				_, password, _ := r.BasicAuth()
				sent = sent || password == "fake-token"
				if r.URL.Path == "/v2/" {
					w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
				w.Header().Set("Content-Length", "2")
				w.Header().Set("Docker-Content-Digest", digest)
			})},
		})
		if got, err := registry.Digest(t.Context(), host+"/acme/app:v1"); err != nil || got != digest || sent != want {
			t.Errorf("%s: %q, %v, credentials sent: %t; want %t", host, got, err, sent, want)
		}
	}
}

func TestRegistryErrors(t *testing.T) {
	for code, want := range map[int]fault.Kind{
		404: fault.NotFound, 401: fault.Refused, 403: fault.Refused, 503: fault.Transient,
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := NewRegistry(connectTo(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.String() == "http://google.test/v2/acme/app/manifests/v1" {
					w.WriteHeader(code)
					if r.Method == http.MethodGet {
						_, _ = w.Write([]byte(`{"errors": [{"code": "MANIFEST_UNKNOWN"}]}`))
					}
				}
			})).Digest(t.Context(), "gcr.io/acme/app:v1")
			if !fault.Is(err, want) || !strings.Contains(err.Error(), "gcr.io/acme/app:v1") {
				t.Errorf("HTTP %d: got %#v, want kind %d and the reference", code, err, want)
			}
		})
	}
}

// A reply to HEAD never has a body, so only the GET that follows can tell a registry's refusal from a proxy's.
func TestARegistrysRefusalIsToldFromAProxys(t *testing.T) {
	for _, test := range []struct {
		status int
		body   string
		want   fault.Cause
	}{
		{401, `{"errors": [{"code": "UNAUTHORIZED"}]}`, fault.ImageUnreadable},
		{401, "", fault.ImageUnreadable},
		{403, `{"errors": [{"code": "DENIED"}]}`, fault.ImageUnreadable},
		{404, `{"errors": [{"code": "NAME_UNKNOWN"}]}`, fault.ImageMissing},
		{403, "", fault.Unavailable},
		{404, "<h1>Not Found</h1>", fault.Unavailable},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v2/" {
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body) // net/http drops the body of a reply to HEAD.
			}
		}))
		connection := &Connection{emulator: server.Listener.Addr().String(), plain: server.Client()}
		_, err := NewRegistry(connection).Digest(t.Context(), "registry.test/acme/app:v1")
		server.Close()
		if err == nil || fault.Of(err).Cause != test.want {
			t.Errorf("HTTP %d with %q: got %#v, want the cause %q", test.status, test.body, err, test.want)
		}
	}
}
