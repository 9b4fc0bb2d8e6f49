package gateway_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/spec"
)

const relayHeader = "X-Previewbot-Relay"

// beside starts an application, and returns its port.
func beside(t testing.TB, app http.HandlerFunc) int32 {
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	return int32(server.Listener.Addr().(*net.TCPAddr).Port)
}

// pair is a preview of two guarded services. The rig's proxy is the guard of web, which is the entry. It routes /api
// to the guard of api, and /staging to an address with no guard.
type pair struct {
	*rig
	// api is a rig whose proxy is the guard of api.
	api *rig
}

// newPair runs one handler as all three applications. Each response names its application in Served-By.
func newPair(t testing.TB, app http.HandlerFunc, webOpen, apiOpen []spec.PathPattern) pair {
	as := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Served-By", name)
			app(w, r)
		}
	}
	var (
		second   *gateway.Gateway
		settings spec.Gateway
	)
	entry := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "api.test" {
			second.ServeHTTP(w, r)
			return
		}
		as("staging")(w, r)
	}, func(g *spec.Gateway) {
		g.Service, g.AppPort, g.OpenPaths = "web", beside(t, as("web")), webOpen
		g.Routes[1] = spec.Route{Prefix: "/api", URL: "https://api.test", Guarded: true, OpenPaths: apiOpen}
		g.Routes[2] = spec.Route{Prefix: "/", Local: true}
		settings = *g
	})
	settings.Service, settings.AppPort, settings.OpenPaths, settings.Routes = "api", beside(t, as("api")), apiOpen, nil
	second, err := gateway.New(gateway.Options{Gateway: settings, Now: entry.now, Log: slog.New(slog.DiscardHandler)})
	entry.must(err)
	api := &rig{t: t, proxy: httptest.NewServer(second), client: entry.client}
	t.Cleanup(api.proxy.Close)
	return pair{rig: entry, api: api}
}

func (r *rig) host() string { return r.proxy.Listener.Addr().String() }

func (r *rig) actionsToken() string {
	return r.sign(rsaKey(), map[string]any{
		"iss": r.world.URL + "/actions", "aud": origin, "exp": r.now().Add(time.Hour).Unix(),
		"repository_id": "7", "event_name": "push", "actor": "maya",
	})
}

func TestEachApplicationGetsItsViewerAndNoCredential(t *testing.T) {
	app, seen := spy()
	p := newPair(t, app, nil, nil)
	held := p.grant(func(c *grant.Claims) { c.Identity = "proof" })
	for viewer, header := range map[string]http.Header{
		"github:rita": holding(held), "actions:maya": {gateway.TokenHeader: {p.actionsToken()}},
	} {
		for path, want := range map[string][2]string{
			"/a%2Fb?c": {"web", p.host()}, "/api/a": {"api", "api.test"}, "/staging": {"staging", "staging.test"},
		} {
			if got := p.send("", path, header, nil); got.header.Get("Served-By") != want[0] {
				t.Fatalf("%s: %+v", path, got)
			}
			got := <-seen
			check(t, "the request", got.Host+got.RequestURI, want[1]+path)
			wanted := http.Header{
				gateway.ViewerHeader: {viewer}, "X-Forwarded-Host": {"gateway.test"}, "X-Forwarded-Proto": {"https"},
			}
			if viewer == "github:rita" {
				wanted.Set(gateway.IdentityHeader, "proof")
			}
			for _, name := range []string{"User-Agent", "Accept-Encoding", "X-Forwarded-For"} {
				got.Header.Del(name)
			}
			check(t, "the headers at "+path, got.Header, wanted)
		}
	}
}

func TestTheOtherGuardChecksACredentialItself(t *testing.T) {
	p := newPair(t, greet, nil, nil)
	good := http.Header{relayHeader: {"grant " + p.grant()}, gateway.ViewerHeader: {"github:maya"}}
	check(t, "a good grant", p.api.send("", "/anywhere", good, nil).body, "github:rita")
	for _, value := range []string{
		"open", "grant", "grant x", "actions x", "actions " + p.grant(), "grant " + p.actionsToken(),
		"grant " + p.grant(func(c *grant.Claims) { c.Number++ }), "grant " + p.sign(*newBotKey(), p.claims()),
	} {
		for _, guard := range []*rig{p.rig, p.api} {
			check(t, value, guard.send("", "/api", http.Header{relayHeader: {value}}, nil).status, http.StatusUnauthorized)
		}
	}
	check(t, "a relayed request is not relayed again", p.send("", "/api", good, nil).header.Get("Served-By"), "web")
	p.verdict.Store(http.StatusForbidden)
	p.pass(grant.ConfirmInterval)
	check(t, "a revoked grant", p.api.status(good), http.StatusUnauthorized)
}

func TestABrowserAtAnotherHostIsSentToTheEntry(t *testing.T) {
	p := newPair(t, greet, nil, nil)
	for _, guard := range []*rig{p.rig, p.api} {
		got, err := url.Parse(guard.send("", "/api/a?b=c", http.Header{}, nil).header.Get("Location"))
		p.must(err)
		check(t, "the redirect", got.Scheme+"://"+got.Host+got.Path, origin+"/_previewbot/signin")
		check(t, "the page to return to", got.Query().Get(grant.FieldReturn), "/api/a?b=c")
	}
}

func TestRevocationEndsAWebSocketAtEitherGuard(t *testing.T) {
	for _, way := range []string{"local", "routed", "relayed", "caller"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, func(w http.ResponseWriter, in *http.Request) {
				if conn, err := websocket.Accept(w, in, nil); err == nil {
					_ = conn.Write(in.Context(), websocket.MessageText, []byte("hello"))
					_, _, _ = conn.Read(in.Context())
				}
			}, nil, nil)
			address, header := p.proxy.URL, holding(p.grant())
			switch way {
			case "routed":
				address += "/api"
			case "relayed":
				address, header = p.api.proxy.URL, http.Header{relayHeader: {"grant " + p.grant()}}
			case "caller":
				header = http.Header{gateway.TokenHeader: {p.googleToken(origin)}}
				p.status(header)
			}
			p.pass(grant.ConfirmInterval - 2*time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			options := &websocket.DialOptions{HTTPHeader: header}
			conn, _, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // The connection owns it.
			p.must(err)
			defer func() { _ = conn.CloseNow() }()
			_, _, err = conn.Read(ctx)
			p.must(err)
			p.verdict.Store(http.StatusForbidden)
			p.pass(grant.ConfirmInterval)
			if _, _, err := conn.Read(ctx); err == nil || ctx.Err() != nil {
				t.Errorf("the socket stayed open: %v", err)
			}
		})
	}
}

func TestOnlyTheApplicationsOwnAddressesAreRewritten(t *testing.T) {
	p := newPair(t, func(w http.ResponseWriter, in *http.Request) {
		_, port, _ := net.SplitHostPort(in.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
		fill := strings.NewReplacer("HOST", in.Host, "PORT", port).Replace
		w.Header().Set("Location", fill(in.Header.Get("To")))
		w.Header()["Set-Cookie"] = []string{"a=1; Domain=api.test", "b=1; Domain=localhost", grantCookie + "=x"}
		w.WriteHeader(http.StatusFound)
	}, nil, nil)
	for to, want := range map[string]string{
		"http://HOST/a": origin + "/a", "http://localhost:PORT/a": origin + "/a", "http://0.0.0.0:PORT/a": origin + "/a",
		"http://localhost:1/done": "http://localhost:1/done", "http://127.0.0.1/": "http://127.0.0.1/", "/a": "/a",
		"https://api.test/api/a": origin + "/api/a",
	} {
		for path, cookie := range map[string]string{"/": "a=1; Domain=api.test", "/api": "a=1"} {
			header := holding(p.grant())
			header.Set("To", to)
			got := p.send("", path, header, nil).header
			check(t, to+" from "+path, got.Get("Location"), want)
			check(t, "the cookies from "+path, got["Set-Cookie"], []string{cookie, "b=1; Domain=localhost"})
		}
	}
}

func TestAServiceThatCannotBeReachedGetsAPage(t *testing.T) {
	stopped := httptest.NewServer(nil)
	port := stopped.Listener.Addr().(*net.TCPAddr).Port
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "<h2>Your client does not have permission to get URL <code>/</code> from this server.</h2>")
	}, func(g *spec.Gateway) {
		g.AppPort = int32(port)
		g.Routes = []spec.Route{{Prefix: "/api", URL: "https://api.test", Guarded: true}, {Prefix: "/", Local: true}}
	})
	stopped.Close()
	for path, want := range map[string][2]string{"/": {"502", "not answering"}, "/api": {"503", "still deploying"}} {
		got := r.send("", path, holding(r.grant()), nil)
		check(t, path, strconv.Itoa(got.status), want[0])
		check(t, "the page says "+want[1], strings.Contains(got.body, want[1]), true)
	}
}
