package gateway_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/spec"
)

// newOpenPair's applications answer with the target that they were sent.
func newOpenPair(t testing.TB) pair {
	return newPair(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Viewer", r.Header.Get(gateway.ViewerHeader))
		w.Header().Set("Front", r.Header.Get("X-Forwarded-Host"))
		w.Header().Set("Target", r.RequestURI)
	}, []spec.PathPattern{"/hooks/**", "/*/ping"}, []spec.PathPattern{"/api/stripe", "/admin"})
}

// post gives the guard a request line exactly as it is written. It returns no header if net/http refuses the line.
func (r *rig) post(target string) http.Header {
	text := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: gateway.test\r\n\r\n", target)
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	if err != nil {
		return nil
	}
	recorder := httptest.NewRecorder()
	r.proxy.Config.Handler.ServeHTTP(recorder, request)
	return recorder.Header()
}

var closedTargets = []string{
	"/", "/admin", "/hooksx", "/HOOKS/a", "/api/ping", "/staging/ping", "/api/stripe/", "/api/stripe/a", "*",
	"/hooks/../admin", "/hooks/..", "/hooks/./a", "/hooks/.../a", "/hooks/..%20/admin", "/../ping", "/hooks//a", "//ping",
	"//hooks/a", "/hooks/%2e%2e/admin", "/hooks/.%2E/admin", "/hooks/a%2ejson", "/hooks/..%2fadmin", "/hooks%2fa",
	"/hooks/a%2Fb", "/hooks/..%5cadmin", `/hooks/..\admin`, "/hooks/..;/admin", "/hooks/a;b", "/admin;/ping",
	"/hooks/%252e%252e/admin", "/hooks/%00", "/admin%00/ping", "/admin%3f/ping", "/admin%23/ping", "/admin#/ping",
	"/hooks/%0d%0a", "/hooks/.%09./admin", "/hooks/%c0%ae%c0%ae/admin", "/hooks/%ef%bc%8e%ef%bc%8e/admin", "/%68ooks/a",
	"/%61pi/ping", "/api/%73tripe", "/admin?/ping", "http://gateway.test/hooks/../admin", "http:hooks/a",
}

func TestOnlyOpenPathsNeedNoSignIn(t *testing.T) {
	p := newOpenPair(t)
	for target, want := range map[string]string{
		"/hooks": "web", "/hooks/": "web", "/hooks/a.json?b=../c;%2f": "web", "/hooks/a%20b/%C3%A9%40c": "web",
		"/v1/ping": "web", "/api/stripe": "api",
	} {
		got := p.post(target)
		check(t, target, got.Get("Served-By")+" "+got.Get("Target"), want+" "+target)
	}
	for _, target := range closedTargets {
		check(t, "the application that got "+target, p.post(target).Get("Served-By"), "")
	}
	check(t, "web's pattern at api", p.api.post("/hooks").Get("Served-By"), "")
}

func TestAnOpenPathTakesAnySiteAndNamesNoViewer(t *testing.T) {
	p := newOpenPair(t)
	for _, header := range []http.Header{
		{"Origin": {"https://other.test"}, "Sec-Fetch-Site": {"cross-site"}, gateway.ViewerHeader: {"github:maya"}},
		holding(p.grant()),
	} {
		for _, c := range []struct {
			guard       *rig
			path, front string
		}{{p.rig, "/hooks/a", "gateway.test"}, {p.rig, "/api/stripe", "gateway.test"}, {p.api, "/admin", p.api.host()}} {
			got := c.guard.send(http.MethodPost, c.path, header, strings.NewReader("{}"))
			check(t, c.path, got.status, http.StatusOK)
			check(t, "the viewer", got.header.Get("Viewer"), "")
			check(t, "the forwarded host", got.header.Get("Front"), c.front)
		}
	}
}

func TestClaimingARelayOpensNoPathOfAnotherService(t *testing.T) {
	got := newOpenPair(t).send(http.MethodPost, "/api/ping", http.Header{"X-Previewbot-Relay": {"x"}}, nil)
	check(t, "the application that got the request", got.header.Get("Served-By"), "")
}

func TestARequestThatNamesASecondPathIsNotOpen(t *testing.T) {
	p := newOpenPair(t)
	for _, name := range []string{
		"X-Original-Url", "X-Rewrite-Url", "x_original_uri", "X-Envoy-Original-Path", "X-Matched-Path", "Upgrade",
	} {
		for _, path := range []string{"/hooks/a", "/api/stripe"} {
			got := p.send(http.MethodPost, path, http.Header{name: {"/admin"}}, nil)
			check(t, name+" at "+path, got.status, http.StatusUnauthorized)
		}
	}
}

// readings returns what servers of different kinds take a request's target to mean.
func readings(target string) []string {
	decode := func(s string) string {
		if decoded, err := url.PathUnescape(s); err == nil {
			return decoded
		}
		return s
	}
	parameters := regexp.MustCompile(`;[^/]*`)
	sent, _, _ := strings.Cut(target, "?")
	all := []string{sent}
	for _, step := range []func(string) string{
		decode, decode, strings.NewReplacer(`\`, "/", "\t", "", " ", "").Replace,
		func(s string) string { return parameters.ReplaceAllString(s, "") },
		func(s string) string { return s[:strings.IndexAny(s+"?", "?#\x00")] },
		path.Clean,
	} {
		for _, reading := range all {
			all = append(all, step(reading))
		}
	}
	return all
}

func FuzzNoSpellingOpensAnotherPath(f *testing.F) {
	for _, target := range append([]string{"/hooks/a%20b", "/v1/ping", "/api/stripe?a"}, closedTargets...) {
		f.Add(target)
	}
	p := newOpenPair(f)
	open := map[string]*regexp.Regexp{
		"web": regexp.MustCompile(`^(/hooks(/.*)?|/[^/]+/ping)$`), "api": regexp.MustCompile(`^/api/stripe$`),
	}
	elsewhere := regexp.MustCompile(`^/(api|staging)(/|$)`)
	f.Fuzz(func(t *testing.T, target string) {
		got := p.post(target)
		service := got.Get("Served-By")
		if service == "" {
			return
		}
		if open[service] == nil || service == "web" && elsewhere.MatchString(got.Get("Target")) {
			t.Fatalf("%q reached %s", target, service)
		}
		for _, reading := range readings(got.Get("Target")) {
			if !open[service].MatchString(reading) {
				t.Fatalf("%q reached %s, which may read it as %q", target, service, reading)
			}
		}
	})
}
