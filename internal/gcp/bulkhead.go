package gcp

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/previewbot/previewbot/internal/pace"
)

// Every preview needs Cloud Run. Only some previews need each other service, so calls to such a service may take only
// a part of the workers.
const (
	callsPerAPI      = 16
	callsPerRegistry = 32
	// stallTime is how long a full service may go without an answer before
	// further calls are refused.
	stallTime = 2 * time.Second
)

// bounded is the transport of one API, behind a bulkhead.
type bounded struct {
	calls *pace.Bulkhead
	api   string
	next  http.RoundTripper
}

func (t bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	leave, err := t.calls.Enter(request.Context(), t.api)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	defer leave()
	return t.next.RoundTrip(request)
}

// bound returns a client with its own bulkhead. Cloud Run and two other APIs get none. Uploads to storage are already
// limited by the downloads that feed them. Any preview stalls if its task is not sent.
func bound(client *http.Client, api string) *http.Client {
	if api == "run" || api == "storage" || api == "cloudtasks" {
		return client
	}
	limited := *client
	calls := &pace.Bulkhead{Limit: callsPerAPI, StallTimeout: stallTime}
	limited.Transport = bounded{calls: calls, api: api + ".googleapis.com", next: client.Transport}
	return &limited
}

// boundCalls does for a gRPC client what bound does for an HTTP client.
func boundCalls() grpc.UnaryClientInterceptor {
	calls := &pace.Bulkhead{Limit: callsPerAPI, StallTimeout: stallTime}
	return func(
		ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		leave, err := calls.Enter(ctx, conn.Target())
		if err != nil {
			return err
		}
		defer leave()
		return invoke(ctx, method, request, reply, conn, options...)
	}
}
