package gcp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// Gateways calls the check path of previews' gateways. It sends no credentials.
type Gateways struct{ connection *Connection }

// Check returns nil if the gateway at url may call all its services.
func (g Gateways) Check(ctx context.Context, url string) error {
	_, err := call(ctx, func(ctx context.Context) (struct{}, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+spec.GatewayCheckPath, nil)
		if err != nil {
			return struct{}{}, err
		}
		if emulator := g.connection.emulator; emulator != "" {
			// The Host header still names the service.
			request.URL.Scheme, request.URL.Host = "http", emulator
		}
		response, err := g.connection.plain.Transport.RoundTrip(request)
		if err != nil {
			return struct{}{}, err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusNoContent {
			return struct{}{}, &fault.Error{
				Kind:    fault.Refused,
				Message: fmt.Sprintf("%s answered %d", spec.GatewayCheckPath, response.StatusCode),
			}
		}
		return struct{}{}, nil
	})
	return err
}
