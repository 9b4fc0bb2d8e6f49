package fakegoogle

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"cloud.google.com/go/run/apiv2/runpb"
)

// URL returns the address of a service on the server's front end.
func (s *Server) URL(id string) string { return "http://" + s.frontend.Addr + "/" + id }

// visit serves /ID/PATH in the way that Cloud Run serves an anonymous visitor from the internet. If
// the revision does not run a real process, the reply is the revision's name.
func (s *Server) visit(w http.ResponseWriter, r *http.Request) {
	id, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	revision, address, status := s.checkVisitor(id)
	switch {
	case status != http.StatusOK:
		http.Error(w, http.StatusText(status), status)
	case address == "":
		_, _ = fmt.Fprintln(w, revision) // The visitor may have disconnected.
	default:
		proxy := httputil.ReverseProxy{
			Transport: &http.Transport{DisableKeepAlives: true},
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL = &url.URL{Scheme: "http", Host: address, Path: "/" + rest, RawQuery: r.URL.RawQuery}
			},
		}
		proxy.ServeHTTP(w, r)
	}
}

// Address returns the host:port of the process or container that serves a service, or "" if
// there is none. It ignores the service's access and ingress settings.
func (s *Server) Address(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil || svc.serving == nil {
		return ""
	}
	return svc.serving.address
}

func (s *Server) checkVisitor(id string) (revision, address string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil || svc.serving == nil || svc.ingress != runpb.IngressTraffic_INGRESS_TRAFFIC_ALL {
		return "", "", http.StatusNotFound
	}
	open := svc.state.GetInvokerIamDisabled() || slices.Contains(s.members(svc.state.GetName(), invokerRole), allUsers)
	if !open || svc.state.GetIapEnabled() {
		return "", "", http.StatusForbidden
	}
	return svc.serving.id(), svc.serving.address, http.StatusOK
}
