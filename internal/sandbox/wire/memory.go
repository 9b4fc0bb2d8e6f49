package wire

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// Memory is a network with no sockets, on which servers can run in the virtual
// time of testing/synctest. The zero value is ready, and safe for concurrent use.
type Memory struct {
	mu        sync.Mutex
	listeners []*pipeListener
}

type memoryKey struct{}

// Context returns a context that makes Listen use m.
func (m *Memory) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, memoryKey{}, m)
}

// Dial connects to a server on m, and to nothing else.
func (m *Memory) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	m.mu.Lock()
	listeners := m.listeners
	m.mu.Unlock()
	for _, l := range listeners {
		if l.address.String() != address {
			continue
		}
		near, far := net.Pipe()
		select {
		case l.accepted <- far:
			return near, nil
		case <-l.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("nothing in memory listens at %s", address)
}

func (m *Memory) listen() net.Listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &pipeListener{
		address:  &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: len(m.listeners) + 1},
		accepted: make(chan net.Conn), closed: make(chan struct{}),
	}
	m.listeners = append(m.listeners, l)
	return l
}

type pipeListener struct {
	address  net.Addr
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return l.address }
