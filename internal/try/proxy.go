package try

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// hostSuffix gives host names that browsers resolve to this machine. Containers get the same names in their /etc/hosts.
const hostSuffix = ".localhost"

// proxy serves every preview link on one port. It does not check access or ingress, because
// only this machine and its containers can reach it.
type proxy struct {
	*http.Server
	port string
	// address returns the address of the named service, or "".
	address func(name string) string
	// main is the service that gets requests whose host name has no service in it.
	main atomic.Value
}

// startProxy listens on loopback. It also listens on the address bridge, if that is not empty.
func startProxy(ctx context.Context, port uint16, bridge string, address func(string) string) (*proxy, error) {
	var config net.ListenConfig
	loopback, err := config.Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port", err)
	}
	p := &proxy{port: strconv.Itoa(loopback.Addr().(*net.TCPAddr).Port), address: address}
	p.Server = &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}
	p.setMain("")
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

func (p *proxy) setMain(name string) { p.main.Store(name) }

func (p *proxy) url(name string) string { return "http://" + name + hostSuffix + ":" + p.port }

func (p *proxy) mainURL() string { return "http://127.0.0.1:" + p.port }

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := (&url.URL{Host: r.Host}).Hostname()
	name, known := strings.CutSuffix(host, hostSuffix)
	if host == "127.0.0.1" || host == "localhost" {
		name, known = p.main.Load().(string), true
	}
	address := p.address(name)
	// Any other host name means DNS rebinding: a web page has pointed its own name at this machine.
	if !known || address == "" {
		http.Error(w, "Nothing is serving at this address. The output of `bot try` says why.", http.StatusNotFound)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", address, r.URL.RawQuery
			p.SetXForwarded()
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The container did not answer. Enter in `bot try` restarts it.", http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}
