package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/gateway/page"
	"github.com/previewbot/previewbot/internal/spec"
)

type route struct {
	prefix string
	target *url.URL
	// tokens is nil unless the route is private.
	tokens oauth2.TokenSource
}

func (g *Gateway) newRoute(told spec.Route) (*route, error) {
	target, err := url.Parse(told.URL)
	if err != nil || target.Host == "" || target.Scheme != "https" && target.Scheme != "http" || !strings.HasPrefix(told.Prefix, "/") {
		return nil, fmt.Errorf("the route from %q to %q must lead from a path to an http or https address", told.Prefix, told.URL)
	}
	r := &route{prefix: strings.TrimSuffix(told.Prefix, "/"), target: target}
	if told.Private {
		r.tokens = g.idTokens(told.URL)
	}
	return r, nil
}

// covers matches whole segments, so /api does not cover /apiary.
func (r *route) covers(path string) bool {
	rest, found := strings.CutPrefix(path, r.prefix)
	return found && (rest == "" || rest[0] == '/')
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, viewer string) {
	i := slices.IndexFunc(g.routes, func(to *route) bool { return to.covers(r.URL.Path) })
	if i < 0 {
		g.show(w, page.Page{Status: http.StatusNotFound, Title: "No service has this path", Text: "The routes in preview.yaml do not cover it."})
		return
	}
	to := g.routes[i]
	added, err := to.credentials()
	if err != nil {
		g.unreachable(w, r, err)
		return
	}
	if viewer != "" {
		added.Set(ViewerHeader, viewer)
	}
	// An application may answer while it is still reading. HTTP/2 needs no asking.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Transport: g.upstream, ErrorHandler: g.unreachable, ErrorLog: slog.NewLogLogger(g.options.Log.Handler(), slog.LevelDebug),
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
		// Many servers take an underscore for a hyphen.
		plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		if strings.HasPrefix(plain, "x-previewbot-") || strings.HasPrefix(plain, "x-forwarded-") || strings.EqualFold(plain, googleHeader) {
			delete(header, name)
		}
	}
	var cookies []string
	for pair := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" && !isOurCookie(pair) {
			cookies = append(cookies, pair)
		}
	}
	if header.Del("Cookie"); len(cookies) > 0 {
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

// isOurCookie also catches a cookie with no name, which is sent back as its value.
func isOurCookie(text string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimLeft(text, "= \t")), strings.ToLower(grant.CookiePrefix))
}

func (g *Gateway) filter(response *http.Response, from *route) error {
	if from.tokens != nil && refusedByCloudRun(response) {
		return errNotInvoker
	}
	header := response.Header
	header["Set-Cookie"] = slices.DeleteFunc(header["Set-Cookie"], isOurCookie)
	page.NoIndex(header)
	if !g.options.Public {
		header.Del("Service-Worker-Allowed") // It would widen a worker's scope to the hand-back.
	}
	if location, err := url.Parse(header.Get("Location")); err == nil && strings.EqualFold(location.Host, from.target.Host) {
		location.Scheme, location.Host = g.origin.Scheme, g.origin.Host
		header.Set("Location", location.String())
	}
	return nil
}

func (g *Gateway) unreachable(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		g.options.Log.WarnContext(r.Context(), "a service could not be called", slog.Any("error", err))
	}
	p := page.Page{Status: http.StatusBadGateway, Title: "This preview is not answering", Text: "The bot's comment on the pull request says whether it failed."}
	if errors.Is(err, errNotInvoker) {
		p.Status, p.Title, p.Refresh = http.StatusServiceUnavailable, "This preview is still deploying", grant.Navigates(r)
		p.Text = "Google does not let its gateway call it yet, which can take a few minutes."
	}
	g.show(w, p)
}
