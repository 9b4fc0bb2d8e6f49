package gateway_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/spec"
)

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOnlyThisPreviewsGrantsOpenIt(t *testing.T) {
	r := newRig(t, greet)
	check(t, "a reader", r.send("", "/", holding(r.grant()), nil).body, "github:rita")
	check(t, "a guest",
		r.send("", "/", holding(r.grant(func(c *grant.Claims) { c.Subject, c.Share = "", "s" })), nil).body, "guest")

	encode, parts, altered := base64.RawURLEncoding.EncodeToString, strings.Split(r.grant(), "."), r.claims()
	altered.Subject = "maya"
	payload, err := json.Marshal(altered)
	r.must(err)
	other := newBotKey()
	other.KeyID = r.botKey.Load().KeyID
	for name, token := range map[string]string{
		"missing":              "",
		"expired":              r.grant(func(c *grant.Claims) { c.Expiry = jwt.NewNumericDate(r.now().Add(-time.Second)) }),
		"endless":              r.grant(func(c *grant.Claims) { c.Expiry = nil }),
		"another origin's":     r.grant(func(c *grant.Claims) { c.Audience = jwt.Audience{"https://other.test"} }),
		"another pull's":       r.grant(func(c *grant.Claims) { c.Number++ }),
		"another repository's": r.grant(func(c *grant.Claims) { c.Repo++ }),
		"another bot's":        r.grant(func(c *grant.Claims) { c.Issuer = "https://other.test" }),
		"altered":              parts[0] + "." + encode(payload) + "." + parts[2],
		"unsigned":             encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"another key's":        r.sign(*other, r.claims()),
	} {
		check(t, "a grant that is "+name, r.status(holding(token)), http.StatusUnauthorized)
	}

	used := holding(r.grant())
	r.pass(time.Hour)
	check(t, "a grant that expired while in use", r.status(used), http.StatusUnauthorized)
}

func TestAGrantLastsOnlyWhileTheBotConfirmsIt(t *testing.T) {
	r := newRig(t, greet)
	held := holding(r.grant())
	for verdict, want := range map[int64]int{204: 200, 403: 401, 500: 503} {
		r.verdict.Store(verdict)
		r.pass(grant.ConfirmInterval)
		check(t, http.StatusText(int(verdict)), r.status(held), want)
	}
}

func TestRevocationEndsAWebSocket(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) {
		conn, err := websocket.Accept(w, in, nil)
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(in.Context()); err == nil {
				err = conn.Write(in.Context(), websocket.MessageText, message)
			}
		}
	})
	held := holding(r.grant())
	r.pass(grant.ConfirmInterval - 2*time.Second)
	options := &websocket.DialOptions{HTTPHeader: held}
	conn, _, err := websocket.Dial(t.Context(), r.proxy.URL, options) //nolint:bodyclose // The connection owns it.
	r.must(err)
	defer func() { _ = conn.CloseNow() }()
	r.must(conn.Write(t.Context(), websocket.MessageText, []byte("ping")))
	_, echo, err := conn.Read(t.Context())
	r.must(err)
	check(t, "the echo", string(echo), "ping")

	r.verdict.Store(http.StatusForbidden)
	r.pass(grant.ConfirmInterval)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, _, err := conn.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("the socket stayed open: %v", err)
	}
}

func TestKeysRotate(t *testing.T) {
	r := newRig(t, greet)
	old := *r.botKey.Load()
	check(t, "the first key", r.status(holding(r.grant())), http.StatusOK)
	r.botKey.Store(newBotKey())
	r.pass(time.Second)
	check(t, "the second key", r.status(holding(r.grant())), http.StatusOK)
	check(t, "the first key again", r.status(holding(r.sign(old, r.claims()))), http.StatusUnauthorized)

	withdrawn := *r.botKey.Swap(newBotKey())
	r.pass(5 * time.Minute)
	check(t, "a key that was withdrawn unseen", r.status(holding(r.sign(withdrawn, r.claims()))), http.StatusUnauthorized)

	r.pass(-time.Minute) // However slowly the test runs, no time has passed since the fetch.
	before := r.keyFetches.Load()
	r.status(holding(r.sign(*newBotKey(), r.claims())))
	check(t, "fetches for an unknown key, straight after another", r.keyFetches.Load(), before)
}

func TestKeysThatCannotBeFetchedAreAnOutageAndNoRefusal(t *testing.T) {
	r := newRig(t, greet)
	check(t, "a known key", r.status(holding(r.grant())), http.StatusOK)
	r.keysDown.Store(true)
	r.pass(time.Minute)
	unknown := holding(r.sign(*newBotKey(), r.claims()))
	check(t, "an unknown key", r.status(unknown), http.StatusServiceUnavailable)

	r.pass(-10 * time.Second) // However slowly the test runs, no time has passed since the fetch.
	before := r.keyFetches.Load()
	check(t, "the unknown key again", r.status(unknown), http.StatusServiceUnavailable)
	check(t, "fetches straight after a failure", r.keyFetches.Load(), before)
	check(t, "the known key after the failure", r.status(holding(r.grant())), http.StatusOK)

	r.pass(5 * time.Minute)
	check(t, "the known key once it is too old", r.status(holding(r.grant())), http.StatusServiceUnavailable)
	r.keysDown.Store(false)
	r.pass(time.Second)
	check(t, "the known key after the outage", r.status(holding(r.grant())), http.StatusOK)
}

func TestHandBackIsForTheBrowserThatAskedAndStaysOnTheOrigin(t *testing.T) {
	r := newRig(t, greet)
	post := func(secret, to string) answer {
		header := http.Header{
			"Content-Type": {"application/x-www-form-urlencoded"},
			"Cookie":       {"__Host-previewbot-binding=" + secret},
		}
		return r.send(http.MethodPost, grant.HandBackPath, header,
			strings.NewReader(url.Values{"grant": {r.grant()}, "to": {to}}.Encode()))
	}
	for _, secret := range []string{"", "theirs"} {
		got := post(secret, "/")
		check(t, "the status with the binding "+secret, got.status, http.StatusForbidden)
		check(t, "its cookies", got.header["Set-Cookie"], nil)
	}
	for _, to := range []string{
		"/a?b=c", "", "//evil.test", "https://evil.test", "@evil.test", ".evil.test", `\evil.test`,
	} {
		if got := post("mine", to).header.Get("Location"); !strings.HasPrefix(got, origin+"/") {
			t.Errorf("%q leads to %q", to, got)
		}
	}
	cookie, err := http.ParseSetCookie(post("mine", "/").header.Get("Set-Cookie"))
	r.must(err)
	check(t, "Secure and HttpOnly", cookie.Secure && cookie.HttpOnly, true)
	check(t, "the cookie's effect", r.status(holding(cookie.Value)), http.StatusOK)
}

func TestAnotherPreviewsPageCannotUseTheCookie(t *testing.T) {
	r := newRig(t, greet)
	for _, c := range []struct {
		method string
		header http.Header
		want   int
	}{
		{"GET", http.Header{"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Mode": {"cors"}}, 403},
		{"POST", http.Header{"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Mode": {"navigate"}}, 403},
		{"GET", http.Header{"Origin": {"https://other.test"}}, 403},
		{"GET", http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Mode": {"navigate"}}, 200},
		{"POST", http.Header{"Sec-Fetch-Site": {"same-origin"}, "Origin": {"null"}}, 200},
	} {
		header := holding(r.grant())
		maps.Copy(header, c.header)
		if got := r.send(c.method, "/", header, nil).status; got != c.want {
			t.Errorf("%s with %v: %d, want %d", c.method, c.header, got, c.want)
		}
	}
}

func TestActionsTokens(t *testing.T) {
	r := newRig(t, greet)
	with := func(claim string, value any) http.Header {
		claims := map[string]any{
			"iss":           r.world.URL + "/actions",
			"aud":           origin,
			"exp":           r.now().Add(time.Hour).Unix(),
			"repository_id": "7",
			"event_name":    "deployment_status",
			"actor":         "maya",
		}
		claims[claim] = value
		return http.Header{gateway.TokenHeader: {r.sign(rsaKey(), claims)}}
	}
	check(t, "a good token", r.send("", "/", with("aud", origin+"/"), nil).body, "actions:maya")
	for _, bad := range [][2]any{
		{"repository_id", "8"}, {"repository_id", nil}, {"aud", "https://github.test/acme"}, {"iss", "https://other.test"},
		{"exp", r.now().Unix() - 1},
		{"event_name", "pull_request"}, {"event_name", "pull_request_target"}, {"event_name", "workflow_run"},
		{"event_name", "issue_comment"}, {"event_name", nil},
	} {
		if got := r.status(with(bad[0].(string), bad[1])); got != http.StatusUnauthorized {
			t.Errorf("%v: %d", bad, got)
		}
	}
	token := with("actor", "maya").Get(gateway.TokenHeader)
	check(t, "a token in Authorization", r.status(http.Header{"Authorization": {"Bearer " + token}}),
		http.StatusUnauthorized)
	check(t, "a token as a grant", r.status(holding(token)), http.StatusUnauthorized)
	check(t, "a grant as a token", r.status(http.Header{gateway.TokenHeader: {r.grant()}}), http.StatusUnauthorized)
}

func TestUnusableSettingsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*spec.Gateway){
		"origin must use https": func(g *spec.Gateway) { g.Origin = "http://gateway.test" },
		"with no path":          func(g *spec.Gateway) { g.Origin += "/pr-1" },
		"bot must":              func(g *spec.Gateway) { g.Bot = "" },
		"routes are required":   func(g *spec.Gateway) { g.Routes = nil },
		"must lead from a path": func(g *spec.Gateway) { g.Routes[0].URL = "web" },
	} {
		settings := spec.Gateway{
			Origin: origin,
			Bot:    "http://bot.localhost:1",
			Repo:   7,
			Routes: []spec.Route{{Prefix: "/", URL: "https://web.test"}},
		}
		change(&settings)
		if _, err := gateway.New(gateway.Options{Gateway: settings}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAReaderIsToldTheRepositorysName(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for _, public := range []bool{false, true} {
		r := newRig(t, hangUp, func(g *spec.Gateway) { g.Public, g.Routes = public, g.Routes[:2] })
		guest := holding(r.grant(func(c *grant.Claims) { c.Subject, c.Share = "", "s" }))
		elsewhere := holding(r.grant())
		elsewhere.Set("Origin", "https://other.test")
		stale := holding(r.grant(func(c *grant.Claims) { c.IssuedAt = jwt.NewNumericDate(r.now().Add(-time.Minute)) }))
		r.verdict.Store(http.StatusInternalServerError)
		for _, path := range []string{"/api", "/unrouted", "/_previewbot/x", "/_previewbot/signin", grant.HandBackPath} {
			for _, header := range []http.Header{{}, guest, elsewhere, stale, {gateway.TokenHeader: {"x"}}} {
				for _, method := range []string{http.MethodGet, http.MethodPost} {
					if got := fmt.Sprint(r.send(method, path, header, nil)); strings.Contains(got, "acme") {
						t.Errorf("%s %s names the repository: %s", method, path, got)
					}
				}
			}
		}
		for _, path := range []string{"/api", "/unrouted"} {
			body := r.send("", path, holding(r.grant()), nil).body
			check(t, "a reader's link at "+path, strings.Contains(body, pullURL), !public)
		}
	}
}

func TestTheApplicationGetsTheGrantsIdentityAndNoOther(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, in *http.Request) { fmt.Fprint(w, in.Header[gateway.IdentityHeader]) })
	for _, identity := range []string{"signed", ""} {
		header := holding(r.grant(func(c *grant.Claims) { c.Identity = identity }))
		header.Set(gateway.IdentityHeader, "forged")
		check(t, "the identity", r.send("", "/", header, nil).body, "["+identity+"]")
	}
	identity := r.grant(func(c *grant.Claims) { c.Audience = jwt.Audience{grant.IdentityAudience(origin)} })
	check(t, "an identity as a grant", r.status(holding(identity)), http.StatusUnauthorized)
}
