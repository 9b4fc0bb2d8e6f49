package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/gateway/page"
	"github.com/previewbot/previewbot/internal/spec"
)

type route struct {
	prefix string
	target *url.URL
	// idToken is nil unless the route is private.
	idToken func(context.Context) (string, error)
}

func (r *route) private() bool { return r.idToken != nil }

func (g *Gateway) newRoute(settings spec.Route) (*route, error) {
	target, err := url.Parse(settings.URL)
	isWeb := err == nil && (target.Scheme == "https" || target.Scheme == "http")
	if !isWeb || target.Host == "" || !strings.HasPrefix(settings.Prefix, "/") {
		return nil, fmt.Errorf("the route from %q to %q must lead from a path to an http or https address",
			settings.Prefix, settings.URL)
	}
	r := &route{prefix: strings.TrimSuffix(settings.Prefix, "/"), target: target}
	if settings.Private {
		r.idToken = g.options.IDTokens.For(settings.URL)
	}
	return r, nil
}

// covers matches whole segments, so /api does not cover /apiary.
func (r *route) covers(path string) bool {
	rest, found := strings.CutPrefix(path, r.prefix)
	return found && (rest == "" || rest[0] == '/')
}

// routeFor returns nil if no route covers a path.
func (g *Gateway) routeFor(path string) *route {
	for _, to := range g.routes {
		if to.covers(path) {
			return to
		}
	}
	return nil
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, who viewer) {
	to := g.routeFor(r.URL.Path)
	if to == nil {
		page.Page{
			Status: http.StatusNotFound, Title: "No service has this path", Pull: g.pullLink(who),
			Text: "The routes in preview.yaml do not cover it.",
		}.Write(w)
		return
	}
	unreachable := func(w http.ResponseWriter, r *http.Request, err error) { g.unreachable(w, r, who, err) }
	added, err := to.credentials(r.Context())
	if err != nil {
		unreachable(w, r, err)
		return
	}
	if who.name != "" {
		added.Set(ViewerHeader, who.name)
	}
	if who.identity != "" {
		added.Set(IdentityHeader, who.identity)
	}
	// An application may answer while it is still reading the request. HTTP/2 always allows that.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Transport:      g.upstream,
		ErrorHandler:   unreachable,
		ErrorLog:       slog.NewLogLogger(g.options.Log.Handler(), slog.LevelDebug),
		Rewrite:        func(p *httputil.ProxyRequest) { g.rewrite(p, to, added) },
		ModifyResponse: func(response *http.Response) error { return g.filter(response, to) },
	}
	proxy.ServeHTTP(w, r)
}

func (g *Gateway) rewrite(p *httputil.ProxyRequest, to *route, added http.Header) {
	p.Out.URL.RawQuery = p.In.URL.RawQuery // ReverseProxy drops what Go cannot parse.
	p.SetURL(to.target)
	header := p.Out.Header
	for name := range header {
		// Many servers treat an underscore in a header's name as a hyphen.
		plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		setByGateway := strings.HasPrefix(plain, "x-previewbot-") || strings.HasPrefix(plain, "x-forwarded-")
		if setByGateway || strings.EqualFold(plain, googleHeader) {
			delete(header, name)
		}
	}
	var cookies []string
	for pair := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" && !isOurCookie(pair) {
			cookies = append(cookies, pair)
		}
	}
	header.Del("Cookie")
	if len(cookies) > 0 {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	if chain := p.In.Header["X-Forwarded-For"]; len(chain) > 0 {
		header["X-Forwarded-For"] = chain
	}
	p.SetXForwarded()
	header.Set("X-Forwarded-Host", g.origin.Host)
	header.Set("X-Forwarded-Proto", g.origin.Scheme)
	maps.Copy(header, added)
}

// isOurCookie also matches a cookie with an empty name. A browser sends such a cookie back as its value alone.
func isOurCookie(text string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimLeft(text, "= \t")), strings.ToLower(grant.CookiePrefix))
}

func (g *Gateway) filter(response *http.Response, from *route) error {
	if from.private() && refusedByCloudRun(response) {
		return errNotInvoker
	}
	header := response.Header
	header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], isOurCookie)
	for i, cookie := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = g.dropServiceDomain(cookie, from)
	}
	page.NoIndex(header)
	if !g.options.Public {
		header.Del("Service-Worker-Allowed") // It would widen a worker's scope to the hand-back.
	}
	for _, name := range []string{"Location", "Content-Location"} {
		if address, err := url.Parse(header.Get(name)); err == nil && g.serves(address, from) {
			address.Scheme, address.Host = g.origin.Scheme, g.origin.Host
			header.Set(name, address.String())
		}
	}
	return nil
}

// serves reports whether an address names the service that answered, or another
// private service that the gateway serves at the address's path.
func (g *Gateway) serves(address *url.URL, from *route) bool {
	if strings.EqualFold(address.Host, from.target.Host) {
		return true
	}
	to := g.routeFor(address.Path)
	return to != nil && to.private() && strings.EqualFold(address.Host, to.target.Host)
}

// dropServiceDomain removes a Domain attribute that covers the service's host but not the gateway's host. A browser
// would refuse such a cookie. Without the attribute, the browser keeps the cookie for the gateway's host. The cookie
// is edited as text, because net/http drops what it cannot parse.
func (g *Gateway) dropServiceDomain(cookie string, from *route) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, domain, _ := strings.Cut(attribute, "=")
		isDomain := strings.EqualFold(strings.TrimSpace(name), "Domain")
		return isDomain && inDomain(from.target, domain) && !inDomain(g.origin, domain)
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

func inDomain(address *url.URL, domain string) bool {
	domain = strings.TrimPrefix(strings.TrimSpace(domain), ".")
	return strings.HasSuffix(strings.ToLower("."+address.Hostname()), strings.ToLower("."+domain))
}

func (g *Gateway) unreachable(w http.ResponseWriter, r *http.Request, who viewer, err error) {
	if r.Context().Err() == nil {
		g.options.Log.WarnContext(r.Context(), "a service could not be called", slog.Any("error", err))
	}
	p := page.Page{
		Status: http.StatusBadGateway,
		Title:  "This preview is not answering",
		Text:   "The bot's comment on the pull request says whether it failed.",
	}
	if errors.Is(err, errNotInvoker) {
		p.Status, p.Title, p.Refresh = http.StatusServiceUnavailable, "This preview is still deploying", grant.Navigates(r)
		p.Text = "Google does not let its gateway call it yet, which can take a few minutes."
	}
	p.Pull = g.pullLink(who)
	p.Write(w)
}
