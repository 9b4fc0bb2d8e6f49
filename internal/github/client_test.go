package github

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/publish"
)

const testAPI = "https://github.test/api/v3"

var target = ledger.Target{Key: ledger.Key{Repo: 42, Number: 69}, Installation: 5}

var testKey = sync.OnceValue(func() []byte {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
})

// hub is a GitHub without a socket, so that it works in virtual time.
type hub struct {
	api, mint http.HandlerFunc
	mints     int
	// calls holds every request but those for tokens.
	calls []*http.Request
}

func (h *hub) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	forInstallation := strings.HasPrefix(r.URL.String(), testAPI+"/app/installations/")
	switch minting := forInstallation && strings.HasSuffix(r.URL.Path, "/access_tokens"); {
	case minting && h.mint != nil:
		h.mint(w, r)
	case minting:
		h.mints++
		fmt.Fprintf(w, `{"token": "fake-%d", "expires_at": %q}`, h.mints, time.Now().Add(time.Hour).Format(time.RFC3339))
	default:
		h.calls = append(h.calls, r)
		h.api(w, r)
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := w.Result()
	response.Request = r
	return response, nil
}

// answer replies with a status, a body, and pairs of header and value.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func clientOf(t *testing.T, api http.HandlerFunc) (*Client, *hub) {
	t.Helper()
	c, err := New(Options{App: 7, Key: testKey(), APIURL: testAPI, WritesPerMinute: 60})
	if err != nil {
		t.Fatal(err)
	}
	h := &hub{api: api}
	c.transport = h
	return c, h
}

func TestARedirectKeepsTheTokenOnGitHub(t *testing.T) {
	for location, follow := range map[string]bool{
		testAPI + "/moved": true, "https://other.test/moved": false, "http://github.test/moved": false,
		"https://github.test:8443/moved": false,
	} {
		c, h := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/moved") {
				answer(307, "", "Location", location)(w, r)
			}
		})
		err := c.EditComment(t.Context(), target, 1, "text", publish.Progress)
		last := h.calls[len(h.calls)-1]
		if (err == nil) != follow || (len(h.calls) == 2) != follow || last.Method != http.MethodPatch ||
			last.Header.Get("Authorization") != "token fake-1" {
			t.Errorf("to %s: %v after %d calls; want it followed: %t", location, err, len(h.calls), follow)
		}
	}
}

func TestAWriteThatHangsHasAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, h := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		if _, err := c.CreateComment(t.Context(), target, "text", publish.Progress); !fault.Is(err, fault.Transient) ||
			len(h.calls) != 1 {
			t.Errorf("got %#v after %d calls, want Transient after 1", err, len(h.calls))
		}
	})
}
