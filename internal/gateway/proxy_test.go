package gateway_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/spec"
)

// spy returns an application, and the requests that it gets.
func spy() (http.HandlerFunc, chan *http.Request) {
	seen := make(chan *http.Request, 16)
	return func(_ http.ResponseWriter, r *http.Request) { seen <- r }, seen
}

func TestPathsReachTheirServiceUnchangedWithItsOwnToken(t *testing.T) {
	app, seen := spy()
	r := newRig(t, app)
	for path, host := range map[string]string{
		"/": "web.test", "/apiary": "web.test", "//a/../b%2Fc?x=1;y=%zz&&": "web.test", "/health": "web.test",
		"/api": "api.test", "/api/v1?q=a+b": "api.test", "/staging/x": "staging.test",
	} {
		if got := r.send("", path, holding(r.grant()), nil); got.status != http.StatusOK {
			t.Fatalf("%s: %+v", path, got)
		}
		got := <-seen
		check(t, "the request", got.Host+got.RequestURI, host+path)
		token, sent := strings.CutPrefix(got.Header.Get("X-Serverless-Authorization"), "Bearer ")
		check(t, "a token for "+host, sent, host != "staging.test")
		if sent {
			var claims jwt.Claims
			parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
			r.must(err)
			r.must(parsed.UnsafeClaimsWithoutVerification(&claims))
			check(t, "its audience", claims.Audience, jwt.Audience{"https://" + host})
		}
	}
}

func TestTheApplicationSeesItsOwnHeadersAndNoneForged(t *testing.T) {
	for _, public := range []bool{false, true} {
		app, seen := spy()
		r := newRig(t, app, func(g *spec.Gateway) { g.Public = public })
		got := r.send("", "/staging", http.Header{
			"Cookie": {`a="1 2"; ` + grantCookie + "=" + r.grant(), `__Host-previewbot-binding=x;b={"c":1}`},
			"Authorization": {
				"Basic own",
			},
			"User-Agent":      {"test"},
			"Accept-Encoding": {"br"},
			"Connection":      {gateway.ViewerHeader},
			gateway.ViewerHeader: {
				"github:maya",
			},
			"X_previewbot_viewer":        {"github:maya"},
			"X-Serverless-Authorization": {"Bearer theirs"},
			"X-Forwarded-Host": {
				"evil.test",
			},
			"X_forwarded_host": {"evil.test"},
			"Forwarded":        {"host=evil.test"},
			"X-Forwarded-For":  {"192.0.2.1"},
		}, nil)
		if got.status != http.StatusOK {
			t.Fatalf("%+v", got)
		}
		want := http.Header{
			"Cookie": {`a="1 2"; b={"c":1}`}, "Authorization": {"Basic own"}, "User-Agent": {"test"}, "Accept-Encoding": {"br"},
			"X-Forwarded-Host": {"gateway.test"}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-For": {"192.0.2.1, 127.0.0.1"},
		}
		if !public {
			want.Set(gateway.ViewerHeader, "github:rita")
		}
		check(t, "the headers", (<-seen).Header, want)
	}
}

func TestResponsesKeepAllButOurCookiesAndTheServicesHost(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) {
		w.Header()["Set-Cookie"] = []string{
			"a=1; Path=/",
			grantCookie + "=x; Secure",
			"=" + grantCookie + "=x",
			"__HOST-Previewbot-binding=x",
			"__Host-own=2",
		}
		w.Header().Set("Service-Worker-Allowed", "/")
		w.Header().Set("Location", in.URL.Query().Get("to"))
		w.WriteHeader(http.StatusFound)
	})
	for to, want := range map[string]string{
		"https://web.test/a?b=c": origin + "/a?b=c", "//web.test/a": origin + "/a", "/a": "/a",
		"https://web.test.example/": "https://web.test.example/",
		"https://api.test/api/a":    origin + "/api/a", "https://api.test/a": "https://api.test/a",
	} {
		got := r.send("", "/?to="+to, holding(r.grant()), nil).header
		check(t, "Location", got.Get("Location"), want)
		check(t, "Set-Cookie", got["Set-Cookie"], []string{"a=1; Path=/", "__Host-own=2"})
		check(t, "Service-Worker-Allowed", got["Service-Worker-Allowed"], nil)
		check(t, "X-Robots-Tag", got.Get("X-Robots-Tag"), "noindex, nofollow")
	}
}

func TestACookieForTheServicesHostIsKeptForTheGateways(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) {
		w.Header().Set("Set-Cookie", in.Header.Get("Echo"))
	}, func(g *spec.Gateway) { g.Routes[2].URL = "https://web.shop.test:8443" })
	for set, want := range map[string]string{
		"a=1; Domain=web.shop.test; Path=/":            "a=1; Path=/",
		`a={"b": 1};domain = .WEB.shop.test ;Priority`: `a={"b": 1};Priority`,
		"a=1; Domain=shop.test; Domain=web.shop.test":  "a=1",
		"Domain=web.shop.test; Secure":                 "Domain=web.shop.test; Secure",
		"a=1; Domain=test":                             "a=1; Domain=test",
		"a=1; Domain=hop.test":                         "a=1; Domain=hop.test",
		"a=1; Domain=gateway.test":                     "a=1; Domain=gateway.test",
	} {
		header := holding(r.grant())
		header.Set("Echo", set)
		check(t, set, r.send("", "/", header, nil).header.Get("Set-Cookie"), want)
	}
}

func TestNoServiceWorkerCanCoverTheHandBack(t *testing.T) {
	r := newRig(t, greet)
	header := holding(r.grant())
	header.Set("Service-Worker", "script")
	for path, want := range map[string]int{"/sw.js": 403, "/?a/b": 403, "/_previewbot/sw.js": 404, "/app/sw.js": 200} {
		check(t, path, r.send("", path, header, nil).status, want)
	}
}

func TestALargeUploadArrivesWhole(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, in.Body)
		fmt.Fprintf(w, "%d %x", in.ContentLength, sum.Sum(nil))
	})
	upload := make([]byte, 32<<20)
	_, _ = rand.Read(upload)
	got := r.send(http.MethodPut, "/api/file", holding(r.grant()), bytes.NewReader(upload))
	check(t, "the upload", got.body, fmt.Sprintf("%d %x", len(upload), sha256.Sum256(upload)))
}

func TestAnEventArrivesBeforeItsStreamEnds(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: one\n\n")
		_ = http.NewResponseController(w).Flush()
		<-in.Context().Done()
	})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.proxy.URL, nil)
	r.must(err)
	request.Header, r.client.Timeout = holding(r.grant()), time.Minute
	response, err := r.client.Do(request)
	r.must(err)
	defer response.Body.Close()
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	r.must(err)
	check(t, "the first line", line, "data: one\n")
}

func TestCloudRunsRefusalsAreToldFromTheApplications(t *testing.T) {
	for _, c := range []struct {
		status       int
		body         string
		check, visit int
	}{
		{401, "Log in first.", 204, 401},
		{403, strings.Repeat("Admins only. ", 200), 204, 403},
		{404, "No such page.", 204, 404},
		{401, "<h2>Your client does not have permission to the requested URL <code>/</code>.</h2>", 503, 503},
		{403, "<h2>Your client does not have permission to get URL <code>/</code> from this server.</h2>", 503, 503},
		{404, "<h1>Error: Page not found</h1>", 503, 404},
	} {
		var calls atomic.Int64
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		for range 3 {
			check(t, "the check for "+c.body, r.send("", spec.GatewayCheckPath, http.Header{}, nil).status, c.check)
			r.pass(-time.Minute) // However slowly the test runs, no time passes.
		}
		check(t, "probes of two private services", calls.Load(), 2)
		got := r.send("", "/", holding(r.grant()), nil)
		check(t, "a visit for "+c.body, got.status, c.visit)
		check(t, "the page passes through", got.body == c.body, c.visit == c.status)
		check(t, "the page leads to the pull request", strings.Contains(got.body, pullURL), c.visit != c.status)
	}
}

func TestAServiceThatWasNeverCreatedDoesNotFailTheCheck(t *testing.T) {
	var probes atomic.Int64
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		if probes.Add(1) == 1 {
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, "<h1>Error: Page not found</h1>")
		}
	})
	check(t, "the check", r.send("", spec.GatewayCheckPath, http.Header{}, nil).status, http.StatusNoContent)
}

// BenchmarkAddedLatency alternates a direct request with one through the gateway,
// which has a grant and a private route, and reports the medians.
func BenchmarkAddedLatency(b *testing.B) {
	r := newRig(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1024)) })
	header := holding(r.grant())
	timed := func(address string) time.Duration {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, address, nil)
		r.must(err)
		request.Header = header
		start := time.Now()
		response, err := r.client.Do(request)
		r.must(err)
		defer response.Body.Close()
		if n, err := io.Copy(io.Discard, response.Body); n != 1024 || response.StatusCode != http.StatusOK {
			b.Fatalf("%s: %d bytes, %v", response.Status, n, err)
		}
		return time.Since(start)
	}
	timed(r.proxy.URL)
	var direct, proxied []time.Duration
	for b.Loop() {
		direct, proxied = append(direct, timed(r.world.URL)), append(proxied, timed(r.proxy.URL))
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return float64(times[len(times)/2]) / float64(time.Microsecond)
	}
	b.ReportMetric(median(direct), "direct-µs")
	b.ReportMetric(median(proxied)-median(direct), "added-µs")
}
