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

// hostSuffix makes a name that browsers take to mean this machine. Containers get
// the same names in their /etc/hosts.
const hostSuffix = ".localhost"

// door is the one port behind every link. It checks neither access nor ingress,
// since only this machine and its containers can reach it.
type door struct {
	*http.Server
	port string
	// address returns where the service with a name is served, or "".
	address func(name string) string
	// main names the service that a request with no service in its host gets.
	main atomic.Value
}

// openDoor listens on loopback, and on the address bridge unless it is empty.
func openDoor(ctx context.Context, port uint16, bridge string, address func(string) string) (*door, error) {
	var config net.ListenConfig
	loopback, err := config.Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port", err)
	}
	d := &door{port: strconv.Itoa(loopback.Addr().(*net.TCPAddr).Port), address: address}
	d.Server = &http.Server{Handler: d, ReadHeaderTimeout: time.Minute}
	d.setMain("")
	go func() { _ = d.Serve(loopback) }() // It returns when the server is closed.
	if bridge == "" {
		return d, nil
	}
	bridged, err := config.Listen(ctx, "tcp", net.JoinHostPort(bridge, d.port))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w; choose another --port", err), d.Close())
	}
	go func() { _ = d.Serve(bridged) }()
	return d, nil
}

func (d *door) setMain(name string) { d.main.Store(name) }

func (d *door) url(name string) string { return "http://" + name + hostSuffix + ":" + d.port }

func (d *door) mainURL() string { return "http://127.0.0.1:" + d.port }

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := (&url.URL{Host: r.Host}).Hostname()
	name, known := strings.CutSuffix(host, hostSuffix)
	if host == "127.0.0.1" || host == "localhost" {
		name, known = d.main.Load().(string), true
	}
	address := d.address(name)
	// Any other host is a web page that has pointed its own name at this machine.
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
