package gateway_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	serverless = "X-Serverless-Authorization"
	worker     = "worker@acme.iam.gserviceaccount.com"
)

func (r *rig) googleToken(audience string) string {
	return r.sign(rsaKey(), map[string]any{
		"iss": "https://accounts.google.com", "aud": audience, "exp": r.now().Add(time.Hour).Unix(), "email": worker,
	})
}

func TestACallerReachesTheServiceThatItAddressed(t *testing.T) {
	prefixes := map[string]string{serverless: "Bearer ", "Authorization": "bearer ", gateway.TokenHeader: ""}
	for name, prefix := range prefixes {
		app, seen := spy()
		p := newPair(t, app, nil, nil)
		token := p.googleToken("https://" + p.host())
		for range 2 {
			if got := p.send("", "/api/a", http.Header{name: {prefix + token}}, nil); got.header.Get("Served-By") != "web" {
				t.Fatalf("%s: %+v", name, got)
			}
			got := (<-seen).Header
			check(t, "the viewer", got.Get(gateway.ViewerHeader), "serviceAccount:"+worker)
			check(t, "the forwarded host", got.Get("X-Forwarded-Host"), p.host())
			check(t, "the application sees "+name, got.Get(name) != "", name == "Authorization")
			p.pass(-time.Minute) // However slowly the test runs, no time passes.
		}
		check(t, "questions to the bot", len(p.asked), 1)
		check(t, "the question", <-p.asked, url.Values{"token": {token}, "repo": {"7"}, "number": {"69"}, "service": {"web"}})
	}
}

func TestACallerIsAdmittedOnlyWhileTheBotAllowsIt(t *testing.T) {
	p := newPair(t, greet, nil, nil)
	header := http.Header{serverless: {"Bearer " + p.googleToken("https://api.test")}}
	for _, c := range [][2]int{{204, 200}, {403, 403}, {204, 200}, {401, 401}, {500, 503}, {404, 503}, {200, 503}} {
		p.verdict.Store(int64(c[0]))
		p.pass(grant.ConfirmInterval)
		check(t, "the bot says "+http.StatusText(c[0]), p.api.status(header), c[1])
	}
	p.verdict.Store(http.StatusNoContent)
	p.pass(time.Hour)
	check(t, "an expired token", p.api.status(header), http.StatusUnauthorized)
}

func TestAnUnsignedTokenIsRefusedWithAdvice(t *testing.T) {
	p := newPair(t, greet, nil, nil)
	token := p.googleToken(origin)
	for _, signature := range []string{"", "SIGNATURE_REMOVED_BY_GOOGLE"} {
		header := http.Header{serverless: {"Bearer " + token[:strings.LastIndex(token, ".")+1] + signature}}
		got := p.send("", "/", header, nil)
		check(t, "the status", got.status, http.StatusUnauthorized)
		check(t, "the advice", strings.Contains(got.body, gateway.TokenHeader), true)
		header.Set(gateway.TokenHeader, token)
		check(t, "following the advice", p.status(header), http.StatusOK)
	}
	check(t, "the token that the bot saw", (<-p.asked).Get(grant.FieldToken), token)
}

func TestTheApplicationsOwnAuthorizationNeverReachesTheBot(t *testing.T) {
	p := newPair(t, greet, []spec.PathPattern{"/hook"}, nil)
	for _, own := range []string{
		"Basic b3du", "Bearer own", "Bearer a.b.c", "Bearer " + p.actionsToken(),
		"Bearer " + p.googleToken("1234.apps.googleusercontent.com"), "Bearer " + p.googleToken("https://other.test"),
	} {
		check(t, own, p.status(http.Header{"Authorization": {own}}), http.StatusUnauthorized)
	}
	ours := []string{"Bearer " + p.googleToken(origin)}
	check(t, "on an open path", p.send("", "/hook", http.Header{"Authorization": ours}, nil).status, http.StatusOK)
	header := holding(p.grant())
	header["Authorization"] = ours
	for _, path := range []string{"/", "/api"} {
		check(t, "beside a grant", p.send("", path, header, nil).body, "github:rita")
	}
	check(t, "questions to the bot", len(p.asked), 0)
}

func TestASeparateGatewayTakesNoCallers(t *testing.T) {
	r := newRig(t, greet)
	check(t, "the status", r.status(http.Header{serverless: {"Bearer " + r.googleToken(origin)}}), http.StatusUnauthorized)
}
