package gcp

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// Observer measures calls.
type Observer interface {
	Transport(next http.RoundTripper, api func(*http.Request) string) http.RoundTripper
	Call(ctx context.Context, api, method string) (done func(status string))
}

// Observe has every client that is made from now on report to o.
func (c *Connection) Observe(o Observer) {
	for _, client := range []*http.Client{c.plain, c.signed} {
		if client != nil {
			client.Transport = o.Transport(client.Transport, apiOf)
		}
	}
	c.interceptors = append(c.interceptors, func(
		ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		done := o.Call(ctx, "iam", lastSegment(method))
		err := invoke(ctx, method, request, reply, conn, options...)
		done(status.Code(err).String())
		return err
	})
}

// apiOf finds the API from the path, because an emulator serves every API on one host.
func apiOf(request *http.Request) string {
	path := request.URL.Path
	switch has := func(part string) bool { return strings.Contains(path, part) }; {
	case has("/manifests/"):
		return "registry"
	case has("/storage/v1/"):
		return "storage"
	case has("/entries:"):
		return "logging"
	case has("/queues/"):
		return "tasks"
	case has("/iap_web/"):
		return "iap"
	case strings.HasPrefix(path, "/v2/projects/"):
		return "run"
	case has("/secrets"):
		return "secretmanager"
	case has("/repositories/"):
		return "artifactregistry"
	case has("/builds"):
		return "cloudbuild"
	case strings.HasPrefix(path, "/v2/"), path == "/token":
		return "registry"
	default:
		return "other"
	}
}
