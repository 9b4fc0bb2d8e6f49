package server_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"github.com/previewbot/previewbot/internal/server"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func TestARequestInFlightIsAnsweredBeforeStopping(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	listener, routes, stopping, served := listen(t), http.NewServeMux(), make(chan struct{}), make(chan error)
	routes.HandleFunc("GET /stop", func(w http.ResponseWriter, r *http.Request) {
		stop()
		<-stopping
		if r.Context().Err() == nil {
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	background := func(ctx context.Context) {
		<-ctx.Done()
		close(stopping)
	}
	go func() { served <- server.Serve(ctx, listener, routes, background, slog.New(slog.DiscardHandler)) }()
	for _, path := range []string{"/health", "/stop"} {
		response, err := http.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK || string(body) != "ok\n" {
			t.Fatalf("GET %s: %s %q, %v", path, response.Status, body, err)
		}
	}
	if err := <-served; err != nil {
		t.Errorf("Serve = %v, want nil", err)
	}
}

func TestABrokenListenerStopsEverything(t *testing.T) {
	listener := listen(t)
	_ = listener.Close()
	if server.Serve(t.Context(), listener, http.NewServeMux(), func(ctx context.Context) { <-ctx.Done() },
		slog.New(slog.DiscardHandler)) == nil {
		t.Error("Serve = nil, want the listener's error")
	}
}
