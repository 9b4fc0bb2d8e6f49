package wire

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Listen serves handler on a free loopback port, in plain text, over both
// HTTP/1 and the HTTP/2 that gRPC needs. The server's Addr is its host:port.
func Listen(ctx context.Context, handler http.Handler) (*http.Server, error) {
	listener, err := listenLoopback(ctx)
	if err != nil {
		return nil, err
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Addr: listener.Addr().String(), Handler: handler, Protocols: &protocols, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	return server, nil
}

// FreeAddress returns a loopback host:port for a child process to listen on.
func FreeAddress(ctx context.Context) (string, error) {
	listener, err := listenLoopback(ctx)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func listenLoopback(ctx context.Context) (net.Listener, error) {
	if memory, ok := ctx.Value(memoryKey{}).(*Memory); ok {
		return memory.listen(), nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	return listener, nil
}
