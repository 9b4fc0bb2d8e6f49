package gateway

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// Servers disagree about what a path means. So a request is open only if it has one meaning for all of them. Any other
// request is not refused: it needs sign-in, like the rest of the preview.

var (
	// plainSegment has no slash, backslash, semicolon, percent sign, question mark, number sign or control character.
	plainSegment = regexp.MustCompile(`^[\pL\pN ._~!$&'()*+,=:@-]+$`)
	// escapedSeparator is a dot or a slash that only some servers decode.
	escapedSeparator = regexp.MustCompile(`(?i)%2[ef]`)
	// pathHeader matches the headers from which some frameworks take the path, instead of from the request line.
	pathHeader = regexp.MustCompile(`^(x-(original|rewrite|rewritten|override|envoy-original)-(url|uri|path)|` +
		`(x-)?(request|proxy)-ur[il]|x-http-(destinationurl|path-override)|unencoded-url|x-script-name|script-name|` +
		`path-info|x-(matched|invoke)-path|x-middleware-.*)$`)
)

// openRoute returns the route that a request may take with no sign-in, or nil. Only the patterns of the service that
// will get the request count.
func (g *Gateway) openRoute(r *http.Request) *route {
	if g.local == nil {
		return nil
	}
	to := g.routeFor(r.URL.Path)
	if to == nil {
		to = g.local // No route covers the path, so the path is no other service's.
	} else if !to.local && g.isRelayed(r) {
		return nil // Anyone can claim that a request was relayed, and the path is another service's.
	}
	// One server matches its routes against the path as it was sent, and another decodes the path first.
	matches := func(p spec.PathPattern) bool { return p.Matches(r.URL.Path) && p.Matches(r.URL.EscapedPath()) }
	if !slices.ContainsFunc(to.openPaths, matches) || !isPlainPath(r.URL) || reachesOtherPaths(r) {
		return nil
	}
	return to
}

func isPlainPath(address *url.URL) bool {
	path, isAbsolute := strings.CutPrefix(address.Path, "/")
	if !isAbsolute || escapedSeparator.MatchString(address.RawPath) {
		return false
	}
	if path == "" {
		return true
	}
	for segment := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		if !plainSegment.MatchString(segment) || strings.Trim(segment, ". ") == "" {
			return false
		}
	}
	return true
}

// reachesOtherPaths reports whether a request names a second path, or asks for a tunnel. A tunnel, such as an upgrade
// to h2c, would carry requests that the guard never sees.
func reachesOtherPaths(r *http.Request) bool {
	for name := range r.Header {
		if pathHeader.MatchString(plainHeaderName(name)) {
			return true
		}
	}
	isTunnel := func(protocol string) bool { return !strings.EqualFold(protocol, "websocket") }
	return r.Method == http.MethodConnect || slices.ContainsFunc(r.Header.Values("Upgrade"), isTunnel)
}
