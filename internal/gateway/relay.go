package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/gateway/page"
)

// relayHeader carries a visitor's credential from the entry to another guard of the preview. Its value is a kind, a
// space and a token. Anyone can send the header, so the other guard checks the token as the entry did.
const relayHeader = "X-Previewbot-Relay"

const (
	relayGrant   = "grant"
	relayActions = "actions"
	// relayOpen has no token.
	relayOpen = "open"
)

// relayValue returns the credential by which a request was admitted. A request that needed none hands on none.
func relayValue(r *http.Request, who viewer) string {
	switch token := r.Header.Get(TokenHeader); {
	case who.name == "":
		return relayOpen
	case token != "":
		return relayActions + " " + token
	default:
		return relayGrant + " " + cookieValue(r, grantCookie)
	}
}

// isRelayed reports whether a request claims to come from the entry. Such a request goes only to the application
// beside this guard, so two guards with different routes cannot pass a request back and forth.
func (g *Gateway) isRelayed(r *http.Request) bool {
	return g.local != nil && r.Header.Get(relayHeader) != ""
}

// serveRelayed never starts a sign-in. The entry would accept the new grant and relay it, in a loop.
func (g *Gateway) serveRelayed(w http.ResponseWriter, r *http.Request) {
	kind, token, _ := strings.Cut(r.Header.Get(relayHeader), " ")
	if kind == relayActions {
		g.serveWorkflow(w, r, token)
		return
	}
	switch v, err := g.admit(r.Context(), token); {
	case errors.Is(err, errRefused):
		page.Page{
			Status: http.StatusUnauthorized,
			Title:  "You are not signed in",
			Text:   "Load the page again in half a minute to sign in.",
			Retry:  g.options.Origin,
		}.Write(w)
	case err != nil:
		g.unavailable(w, r, err)
	default:
		ctx, end := context.WithCancel(r.Context())
		defer end()
		defer time.AfterFunc(v.until.Sub(g.options.Now()), func() { g.watch(ctx, token, end) }).Stop()
		g.forward(w, r.WithContext(ctx), v.viewer)
	}
}
