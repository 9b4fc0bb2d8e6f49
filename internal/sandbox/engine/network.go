package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// network is how an instance gets a namespace of its own from which it can
// still reach a port of this machine.
type network struct {
	// mode is the value of --network, or empty for the engine's default.
	mode string
	// host is this machine's address as --add-host takes it.
	host string
}

// connect checks that the engine runs, and chooses its network.
func (e *Engine) connect(ctx context.Context) error {
	out, err := e.ask(ctx, "info", "--format={{json .}}")
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("its engine does not answer (%s)", reason)
	}
	var info struct {
		ServerErrors []string
		// Host is Podman's alone.
		Host *struct {
			ServiceIsRemote    bool
			Slirp4netns, Pasta struct{ Executable string }
			Security           struct{ Rootless bool }
		}
	}
	if err := json.Unmarshal([]byte(out), &info); err != nil {
		return fmt.Errorf("its `info` could not be read (%w)", err)
	}
	if len(info.ServerErrors) > 0 {
		return fmt.Errorf("its engine does not answer (%s)", info.ServerErrors[0])
	}
	host := info.Host
	if host != nil {
		e.Name = Podman // Some systems install Podman under the name docker.
		e.localPodman = !host.ServiceIsRemote
	}
	switch {
	case !e.localPodman:
		e.network = network{host: "host-gateway"}
	case host.Slirp4netns.Executable != "":
		e.network = network{mode: "slirp4netns:allow_host_loopback=true,port_handler=slirp4netns", host: "10.0.2.2"}
	case host.Pasta.Executable != "" && host.Security.Rootless:
		e.network = network{mode: "pasta:--map-host-loopback,10.0.2.2", host: "10.0.2.2"}
	default:
		return errors.New("its containers cannot reach this machine without the package slirp4netns")
	}
	return nil
}

// Bridge returns the address of Docker's bridge, or "" if there is none. Where the
// engine runs on this machine's own kernel, its containers reach that address
// and not loopback.
func (e *Engine) Bridge(ctx context.Context) string {
	if e.Name != Docker {
		return ""
	}
	address, _ := e.ask(ctx, "network", "inspect", "--format={{(index .IPAM.Config 0).Gateway}}", "bridge")
	return address
}
