package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// Layout describes what the containers of an Instance share.
type Layout struct {
	// Ports are published, each on a free port of 127.0.0.1.
	Ports []int32
	// Volumes are the names of in-memory folders.
	Volumes []string
	// Hosts are host names that resolve to this machine.
	Hosts []string
	// Names are host names that resolve to the instance itself.
	Names []string
}

// Instance is a group of containers that share the network namespace of the first container.
// Only Address may be called concurrently.
type Instance struct {
	engine    *Engine
	hosts     []string
	names     []string
	addresses map[int32]string
	// volumes maps each volume's name in the Layout to its name in the engine.
	volumes    map[string]string
	containers []*Running
}

// NewInstance returns an instance with no containers. The caller must Close it.
func (e *Engine) NewInstance(ctx context.Context, layout Layout) (*Instance, error) {
	in := &Instance{
		engine: e, hosts: layout.Hosts, names: layout.Names, addresses: map[int32]string{}, volumes: map[string]string{},
	}
	for _, port := range layout.Ports {
		address, err := wire.FreeAddress(ctx)
		if err != nil {
			return nil, err
		}
		in.addresses[port] = address
	}
	for _, volume := range layout.Volumes {
		name := e.newName()
		_, err := e.output(ctx, "volume", "create", "--label="+Label,
			"--opt=type=tmpfs", "--opt=device=tmpfs", "--opt=o=mode=1777", name)
		if err != nil {
			in.Close()
			return nil, err
		}
		in.volumes[volume] = name
	}
	return in, nil
}

// Address returns the loopback host:port that is forwarded to one of the layout's ports. The engine's
// forwarder accepts connections at that address even if no container listens on the port.
func (in *Instance) Address(port int32) string { return in.addresses[port] }

func (in *Instance) networkFlags() []string {
	if len(in.containers) > 0 {
		return []string{"--network=container:" + in.containers[0].name}
	}
	var flags []string
	if mode := in.engine.network.mode; mode != "" {
		flags = append(flags, "--network="+mode)
	}
	for port, address := range in.addresses {
		flags = append(flags, "--publish="+address+":"+strconv.Itoa(int(port)))
	}
	for _, host := range in.hosts {
		flags = append(flags, "--add-host="+host+":"+in.engine.network.host)
	}
	for _, name := range in.names {
		flags = append(flags, "--add-host="+name+":127.0.0.1")
	}
	return flags
}

// Close removes the containers and volumes. Engine.Close reports any failure.
func (in *Instance) Close() {
	for _, c := range slices.Backward(in.containers) {
		in.engine.removeContainer(c.name)
		c.detach()
		<-c.exited
	}
	for _, name := range in.volumes {
		in.engine.remove("volume", "rm", name)
	}
}
