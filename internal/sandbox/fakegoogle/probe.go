package fakegoogle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// bootAllowance is how long a process may take to start listening before its probe's timeout
// starts. It stops a busy machine from failing a healthy container.
const bootAllowance = 10 * time.Second

// forwarderTimeout is how long to wait for a port forwarder to close a connection that no container accepts.
const forwarderTimeout = 500 * time.Millisecond

var errNotListening = errors.New("nothing listens on that port")

// probeTarget maps one port of a container to a local address. Every other port counts as closed, and is never dialled.
type probeTarget struct {
	port    int32
	address string
	// boot is how long the first attempt waits for the port to open.
	boot time.Duration
	// forwarded means that a port forwarder accepts every connection to address.
	forwarded bool
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func probePort(p *runpb.Probe) int32 {
	return cmp.Or(p.GetHttpGet().GetPort(), p.GetTcpSocket().GetPort(), p.GetGrpc().GetPort())
}

// probeFailure returns the line that Cloud Run logs when a container's startup probe gives up. Among several
// containers, only the log says which one failed.
func probeFailure(c *runpb.Container) string {
	p := c.GetStartupProbe()
	kind, times := "TCP", "times"
	switch {
	case p.GetHttpGet() != nil:
		kind = "HTTP"
	case p.GetGrpc() != nil:
		kind = "GRPC"
	}
	if p.GetFailureThreshold() == 1 {
		times = "time"
	}
	return fmt.Sprintf("STARTUP %s probe failed %d %s consecutively for container %q on port %d. "+
		"The instance was not started.", kind, p.GetFailureThreshold(), times, c.GetName(), probePort(p))
}

// passProbe runs a container's startup probe.
func passProbe(ctx context.Context, c *runpb.Container, target probeTarget) error {
	p := c.GetStartupProbe()
	port := probePort(p)
	err := errNotListening
	// A TCP attempt itself waits for the port, for as long as its timeout.
	boot := target.boot
	if p.GetTcpSocket() != nil {
		boot -= seconds(p.GetTimeoutSeconds())
	}
	booting, cancel := context.WithTimeout(ctx, boot)
	_ = target.checkTCP(booting) // The probe itself reports a port that is not open.
	cancel()

	next := time.Now().Add(seconds(p.GetInitialDelaySeconds()))
	for range p.GetFailureThreshold() {
		if !sleep(ctx, time.Until(next)) {
			break
		}
		next = time.Now().Add(seconds(p.GetPeriodSeconds()))
		if port == target.port {
			if err = target.check(ctx, p); err == nil {
				return nil
			}
		}
	}
	return fmt.Errorf("%s Cause: %w", probeFailure(c), err)
}

func (t probeTarget) check(ctx context.Context, p *runpb.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, seconds(p.GetTimeoutSeconds()))
	defer cancel()
	switch {
	case p.GetHttpGet() != nil:
		return checkHTTP(ctx, t.address, p.GetHttpGet())
	case p.GetGrpc() != nil:
		return checkGRPC(ctx, t.address, p.GetGrpc().GetService())
	default:
		return t.checkTCP(ctx)
	}
}

// checkTCP keeps trying to connect until ctx ends.
func (t probeTarget) checkTCP(ctx context.Context) error {
	for !t.accepts(ctx) {
		if !sleep(ctx, 50*time.Millisecond) {
			return errNotListening
		}
	}
	return nil
}

func (t probeTarget) accepts(ctx context.Context) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.address)
	if err != nil {
		return false
	}
	defer conn.Close()
	if !t.forwarded {
		return true
	}
	// A real server sends data or waits. A forwarder with no server behind it closes the connection.
	_ = conn.SetReadDeadline(time.Now().Add(forwarderTimeout)) // If this fails, so does the read.
	_, err = conn.Read(make([]byte, 1))
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

func checkHTTP(ctx context.Context, address string, get *runpb.HTTPGetAction) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+get.GetPath(), nil)
	if err != nil {
		return err
	}
	for _, header := range get.GetHttpHeaders() {
		req.Header.Add(header.GetName(), header.GetValue())
	}
	// A plain transport does not follow redirects, so a 3xx status passes the probe.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("GET %s answered %d", get.GetPath(), resp.StatusCode)
	}
	return cmp.Or(err, resp.Body.Close())
}

func checkGRPC(ctx context.Context, address, service string) error {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	resp, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err == nil && resp.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		err = fmt.Errorf("health check answered %s", resp.GetStatus())
	}
	return cmp.Or(err, conn.Close())
}
