package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
)

// listenFlag is the address of a command that serves.
type listenFlag struct {
	Listen string `env:"BOT_LISTEN" placeholder:"ADDRESS" help:"Address to listen on. The default is :$$PORT, else :8080."`
}

func (f listenFlag) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", cmp.Or(f.Listen, ":"+cmp.Or(os.Getenv("PORT"), "8080")))
	if err != nil {
		return nil, fmt.Errorf("BOT_LISTEN cannot be used: %w", err)
	}
	return listener, nil
}
