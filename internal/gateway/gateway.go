// Package gateway is the proxy in front of one preview's private services. It
// admits browsers that hold a grant from the bot, and GitHub Actions runs of the
// preview's repository.
//
// The gateway holds no secret. The application behind it shares its origin and is not trusted. So the application
// never sees or sets the gateway's cookies, and never sees a grant.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/gateway/page"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// ViewerHeader tells the application who is viewing: "github:LOGIN", "guest"
	// or "actions:ACTOR". Whoever may call the service directly can set it too.
	ViewerHeader = "X-Previewbot-Viewer"
	// IdentityHeader carries a signed grant.Identity, which the application can verify.
	IdentityHeader = "X-Previewbot-Identity"
	// TokenHeader carries a GitHub Actions OIDC token.
	TokenHeader = "X-Previewbot-Token"

	ownPaths   = "/_previewbot/"
	signInPath = ownPaths + "signin"
	// callTimeout bounds each call that the gateway makes for itself. It does not apply to visitors' requests.
	callTimeout = 10 * time.Second
	maxVisits   = 4096
)

// Options are a gateway's settings and dependencies.
type Options struct {
	spec.Gateway
	IDTokens IDTokens
	// EmulatorHost, if set, receives every route's requests, in plain text.
	EmulatorHost string
	Now          func() time.Time
	Log          *slog.Logger
}

// Gateway is an http.Handler.
type Gateway struct {
	options Options
	origin  *url.URL
	routes  []*route
	// client calls the bot and GitHub. upstream calls routes.
	client   *http.Client
	upstream http.RoundTripper

	botIssuer, actionsIssuer *issuer
	// visits and the calls in confirming are keyed by the grant's token.
	visits     *lru.Cache[string, visit]
	confirming singleflight.Group
	checked    lastCheck
}

// Parse reads the value of spec.GatewayVariable.
func Parse(text string) (settings spec.Gateway, _ error) {
	if text == "" {
		return settings, errors.New("is required: the bot sets it on each gateway that it deploys")
	}
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return settings, fmt.Errorf("is not the JSON that the bot writes: %w", err)
	}
	return settings, nil
}

// New checks the options, and makes no call.
func New(options Options) (*Gateway, error) {
	options.Origin = strings.TrimSuffix(options.Origin, "/")
	if err := grant.CheckOrigin(options.Origin); err != nil {
		return nil, fmt.Errorf("origin %w", err)
	}
	if err := grant.CheckOrigin(options.Bot); err != nil {
		return nil, fmt.Errorf("bot %w", err)
	}
	if options.Repo <= 0 || len(options.Routes) == 0 {
		return nil, errors.New("repo and routes are required")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy, transport.DisableCompression = nil, true
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 250
	g := &Gateway{options: options, upstream: emulated{host: options.EmulatorHost, next: transport}, client: &http.Client{
		Transport:     transport,
		Timeout:       callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	g.origin, _ = url.Parse(options.Origin)         // CheckOrigin has parsed it.
	g.visits, _ = lru.New[string, visit](maxVisits) // Only a size below 1 is an error.
	g.botIssuer, g.actionsIssuer = g.newBotIssuer(), g.newActionsIssuer()
	for _, route := range options.Routes {
		r, err := g.newRoute(route)
		if err != nil {
			return nil, err
		}
		g.routes = append(g.routes, r)
	}
	return g, nil
}

// Serve serves until ctx ends. No timeout bounds a body, so that streams last.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       11 * time.Minute,
		ErrorLog:          slog.NewLogLogger(g.options.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), 8*time.Second)
		defer cancel()
		_ = server.Shutdown(deadline) // Cloud Run is about to end whatever is left.
		return nil
	}
}

// ServeHTTP does not use a ServeMux, because a ServeMux would rewrite the application's paths.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case path == spec.GatewayCheckPath:
		g.check(w, r)
	case path == signInPath:
		g.signIn(w, r)
	case path == grant.HandBackPath && r.Method == http.MethodPost:
		g.handBack(w, r)
	case strings.HasPrefix(path, ownPaths):
		page.Page{Status: http.StatusNotFound, Title: "There is no such page", Retry: g.options.Origin}.Write(w)
	case g.options.Public:
		g.forward(w, r, viewer{})
	case r.Header.Get("Service-Worker") != "" && strings.Count(r.URL.EscapedPath(), "/") == 1:
		// A service worker at the root could intercept the POST that delivers a grant.
		http.Error(w, "A preview with sign-in cannot have a service worker at its root. Serve it from a folder.",
			http.StatusForbidden)
	case r.Header.Get(TokenHeader) != "":
		g.serveWorkflow(w, r)
	default:
		g.serveBrowser(w, r)
	}
}

// viewer identifies who sent a request. It is zero for a public preview.
type viewer struct{ name, identity string }

// pullLink returns the pull request's address for a viewer who can read the
// repository. The address holds the repository's name, which may be private.
func (g *Gateway) pullLink(who viewer) string {
	if who.name == "" || who.name == grant.Guest {
		return ""
	}
	return g.options.PullURL
}

func (g *Gateway) unavailable(w http.ResponseWriter, r *http.Request, err error) {
	g.options.Log.WarnContext(r.Context(), "access could not be checked", slog.Any("error", err))
	page.Page{
		Status: http.StatusServiceUnavailable,
		Title:  "Your access could not be checked",
		Text:   "Try again in a minute. The gateway's log has the cause.",
	}.Write(w)
}
