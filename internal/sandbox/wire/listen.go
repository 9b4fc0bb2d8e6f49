package wire

import (
	"context"
	"fmt"
	"math/rand/v2"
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
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: handler, Protocols: &protocols, ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	return server, nil
}

// claimDuration is longer than the slowest start of a child process.
const claimDuration = 2 * time.Minute

// FreeAddress returns a loopback host:port for a child process to listen on. The port is below the kernel's ephemeral
// range. The kernel could give an ephemeral port to another socket before the child has started.
func FreeAddress(ctx context.Context) (_ string, err error) {
	for range 50 {
		address := fmt.Sprint("127.0.0.1:", 11000+rand.IntN(21000))
		if err = claim(ctx, address); err == nil {
			return address, nil
		}
	}
	return "", fmt.Errorf("find a free port on loopback: %w", err)
}

// claim reserves a TCP port for a while by holding the UDP port with the same number. Other callers, in
// any process, then skip the port. The TCP port itself stays free for the child.
func claim(ctx context.Context, address string) error {
	var config net.ListenConfig
	held, err := config.ListenPacket(ctx, "udp", address)
	if err != nil {
		return err
	}
	time.AfterFunc(claimDuration, func() { _ = held.Close() })
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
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
