package fakegoogle

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// bootAllowance is how long a process may take to listen before its probe's
// clock starts, so that a busy machine does not fail a healthy container.
const bootAllowance = 10 * time.Second

// passProbe runs a startup probe against address, which stands for the
// container's port. Any other port is closed, and is never dialled.
func passProbe(ctx context.Context, p *runpb.Probe, port int32, address string) error {
	seconds := func(n int32) time.Duration { return time.Duration(n) * time.Second }
	boot, cancel := context.WithTimeout(ctx, bootAllowance)
	_ = checkTCP(boot, address) // The probe itself reports a process that is not listening.
	cancel()

	target := cmp.Or(p.GetHttpGet().GetPort(), p.GetTcpSocket().GetPort(), p.GetGrpc().GetPort())
	err := fmt.Errorf("nothing listens on port %d", target)
	next := time.Now().Add(seconds(p.GetInitialDelaySeconds()))
	for range p.GetFailureThreshold() {
		if !sleep(ctx, time.Until(next)) {
			break
		}
		next = time.Now().Add(seconds(p.GetPeriodSeconds()))
		if target == port {
			if err = check(ctx, p, address, seconds(p.GetTimeoutSeconds())); err == nil {
				return nil
			}
		}
	}
	return fmt.Errorf("STARTUP probe failed on port %d: %w", target, err)
}

func check(ctx context.Context, p *runpb.Probe, address string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case p.GetHttpGet() != nil:
		return checkHTTP(ctx, address, p.GetHttpGet())
	case p.GetGrpc() != nil:
		return checkGRPC(ctx, address, p.GetGrpc().GetService())
	default:
		return checkTCP(ctx, address)
	}
}

// checkTCP keeps trying to connect until ctx ends.
func checkTCP(ctx context.Context, address string) error {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			return conn.Close()
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

func checkHTTP(ctx context.Context, address string, get *runpb.HTTPGetAction) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+get.GetPath(), nil)
	if err != nil {
		return err
	}
	for _, header := range get.GetHttpHeaders() {
		req.Header.Add(header.GetName(), header.GetValue())
	}
	// A bare transport follows no redirect: a 3xx passes as it is.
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
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	resp, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err == nil && resp.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		err = fmt.Errorf("health check answered %s", resp.GetStatus())
	}
	return cmp.Or(err, conn.Close())
}
