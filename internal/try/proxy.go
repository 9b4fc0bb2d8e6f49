package try

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/gateway"
	"github.com/previewbot/previewbot/internal/sandbox"
)

// hostSuffix gives host names that browsers resolve to this machine. Containers get the same names in their /etc/hosts.
const hostSuffix = ".localhost"

// proxy serves every preview link on one port. It does not apply Cloud Run's checks of access or ingress, because
// only this machine and its containers can reach it.
//
// A browser at the main link signs in at the guard. Containers here have no Google credentials, and other programs
// cannot sign in. So the proxy adds a GitHub Actions token to every other request for a guard.
type proxy struct {
	*http.Server
	port string
	// address returns the address of the named service, or "".
	address func(name string) string
	// newToken returns a GitHub Actions token of the repository.
	newToken func(audience string) string

	mu sync.Mutex
	// links has the main link first. That service gets the requests whose host name has no service in it.
	links []link
	// token is a GitHub Actions token for the main link. It is replaced at renewAt.
	token   string
	renewAt time.Time
}

// startProxy listens on loopback. It also listens on the address bridge, if that is not empty.
func startProxy(ctx context.Context, port uint16, bridge string, world *sandbox.World) (*proxy, error) {
	var config net.ListenConfig
	loopback, err := config.Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port", err)
	}
	p := &proxy{port: strconv.Itoa(loopback.Addr().(*net.TCPAddr).Port), address: world.Google.Address}
	p.newToken = func(audience string) string { return world.Repo.ActionsToken("workflow_dispatch", audience) }
	p.Server = &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}
	go func() { _ = p.Serve(loopback) }() // It returns when the server is closed.
	if bridge == "" {
		return p, nil
	}
	bridged, err := config.Listen(ctx, "tcp", net.JoinHostPort(bridge, p.port))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w; choose another --port", err), p.Close())
	}
	go func() { _ = p.Serve(bridged) }()
	return p, nil
}

func (p *proxy) setLinks(links []link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links, p.renewAt = links, time.Time{}
}

// route returns the service that a request is for, or "". It also returns the token to add to the request, if any.
func (p *proxy) route(r *http.Request) (name, token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.links) == 0 {
		return "", ""
	}
	main, host := p.links[0].name, (&url.URL{Host: r.Host}).Hostname()
	name, known := strings.CutSuffix(host, hostSuffix)
	if host == "127.0.0.1" || host == "localhost" {
		name = main
	} else if !known {
		// Any other host name means DNS rebinding: a web page has pointed its own name at this machine.
		return "", ""
	}
	signsIn := host == main+hostSuffix && strings.HasPrefix(r.UserAgent(), "Mozilla/")
	if signsIn || !slices.ContainsFunc(p.links, func(l link) bool { return l.name == name && l.guarded }) {
		return name, ""
	}
	if now := time.Now(); now.After(p.renewAt) {
		p.token, p.renewAt = p.newToken(p.url(main)), now.Add(time.Minute)
	}
	return name, p.token
}

func (p *proxy) url(name string) string { return "http://" + name + hostSuffix + ":" + p.port }

func (p *proxy) mainURL() string { return "http://127.0.0.1:" + p.port }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, token := p.route(r)
	address := p.address(name)
	if address == "" {
		http.Error(w, "Nothing is serving at this address. The output of `bot try` says why.", http.StatusNotFound)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", address, r.URL.RawQuery
			p.SetXForwarded()
			if token != "" {
				p.Out.Header.Set(gateway.TokenHeader, token)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The container did not answer. Enter in `bot try` restarts it.", http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}
