package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
)

// network holds the settings that give an instance its own network namespace and still let it reach this machine.
type network struct {
	// mode is the value of --network, or empty for the engine's default.
	mode string
	// host is this machine's address, in the form that --add-host expects.
	host string
}

// connect checks that the engine runs, and chooses its network.
func (e *Engine) connect(ctx context.Context) error {
	out, err := e.output(ctx, "info", "--format={{json .}}")
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("its engine does not answer (%s)", reason)
	}
	var info struct {
		ServerErrors []string
		// Only Podman reports Host.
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

// Bridge returns this machine's address on Docker's bridge network. Containers use that address instead of
// loopback. The result is empty for Podman, and for Docker in a virtual machine.
func (e *Engine) Bridge(ctx context.Context) string {
	if e.Name != Docker {
		return ""
	}
	// Docker does not report the bridge's address until its first restart.
	const format = `--format={{index .Options "com.docker.network.bridge.name"}}`
	name, _ := e.output(ctx, "network", "inspect", format, "bridge") // An engine may have no bridge.
	bridge, err := net.InterfaceByName(name)
	if err != nil {
		return ""
	}
	addresses, _ := bridge.Addrs()
	for _, address := range addresses {
		if subnet, ok := address.(*net.IPNet); ok && subnet.IP.To4() != nil {
			return subnet.IP.String()
		}
	}
	return ""
}
