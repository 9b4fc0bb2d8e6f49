package fakegoogle

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/previewbot/previewbot/internal/sandbox/engine"
)

// slowStart is how long a startup probe may run before Runtime.Watch is told that the start is slow.
const slowStart = 5 * time.Second

// Runtime runs the images that have Image.Local as real containers. Each revision
// has one instance. Liveness probes and limits of CPU and memory are not applied.
type Runtime struct {
	Engine *engine.Engine
	// Hosts are the names by which a container reaches this machine.
	Hosts []string
	// StartupLimit, if it is not zero, fails a startup probe that takes longer than this.
	StartupLimit time.Duration
	// Watch, if set, receives each line that a container logs, and a notice when a start is
	// slow. source names the service or job, and the sidecar.
	Watch func(source, line string)
}

// UseRuntime sets the Runtime for later revisions and executions.
func (s *Server) UseRuntime(r Runtime) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runtime = r
}

// AddLocalImage points a reference (a tag or a digest) at an image in the Runtime's engine.
// A tag gets a new digest at each call.
func (s *Server) AddLocalImage(reference, local string) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return fmt.Errorf("add image: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := newImage(fmt.Sprint(local, s.nextVersion()), Image{Local: local})
	if digest, pinned := ref.(name.Digest); pinned {
		stored.digest = digest.DigestStr()
	}
	s.images[imageKey(ref.Context().RepositoryStr(), ref.Identifier())] = stored
	s.images[imageKey(ref.Context().RepositoryStr(), stored.digest)] = stored
	return nil
}

func (r Runtime) notify(source, line string) {
	if r.Watch != nil {
		r.Watch(source, line)
	}
}

// instance holds the real containers of a revision.
type instance struct {
	*engine.Instance
	server  *Server
	runtime Runtime
	rev     *revision
	// lifetime ends when the revision is stopped, or when any container exits.
	lifetime context.Context
	cancel   context.CancelFunc
	// starting is held while a container is added to the Instance.
	starting sync.Mutex
}

// runInstance starts a revision's containers, but for the guard, in dependency order. It returns the application's
// address when all containers have passed their startup probes. The containers are removed when ctx ends.
func (s *Server) runInstance(ctx context.Context, rev *revision, inputs map[string]containerInputs) (string, *failure) {
	s.mu.Lock()
	in := &instance{server: s, runtime: s.runtime, rev: rev}
	s.mu.Unlock()
	var err error
	if in.Instance, err = in.runtime.Engine.NewInstance(ctx, in.layout()); err != nil {
		in.log(rev.app(), system, "Application failed to start: "+err.Error())
		return "", NeverListens.failure(rev, rev.app())
	}
	in.lifetime, in.cancel = context.WithCancel(ctx)
	defer s.running.Go(func() {
		<-in.lifetime.Done()
		in.Close()
	})

	if failed := in.startAll(inputs); failed != nil {
		return "", failed
	}
	return in.Address(rev.appPort()), nil
}

func (in *instance) layout() engine.Layout {
	layout := engine.Layout{Ports: []int32{in.rev.appPort()}, Hosts: in.runtime.Hosts}
	for _, c := range in.rev.besideGuard() {
		if name := c.GetName(); name != "" {
			layout.Names = append(layout.Names, name)
		}
		if port := probePort(c.GetStartupProbe()); port != 0 && !slices.Contains(layout.Ports, port) {
			layout.Ports = append(layout.Ports, port)
		}
	}
	for _, v := range in.rev.state.GetVolumes() {
		if v.GetEmptyDir() != nil {
			layout.Volumes = append(layout.Volumes, v.GetName())
		}
	}
	return layout
}

// startAll starts every container. The first failure stops the instance and is returned.
func (in *instance) startAll(inputs map[string]containerInputs) (first *failure) {
	containers := in.rev.besideGuard()
	passed := map[string]chan struct{}{}
	for _, c := range containers {
		passed[c.GetName()] = make(chan struct{})
	}
	var all sync.WaitGroup
	var once sync.Once
	for _, c := range containers {
		all.Go(func() {
			for _, name := range c.GetDependsOn() {
				if name == in.rev.guard().GetName() {
					continue
				}
				select {
				case <-passed[name]:
				case <-in.lifetime.Done():
				}
			}
			if failed := in.start(c, inputs[c.GetName()]); failed != nil {
				once.Do(func() { first = failed })
				in.cancel()
				return
			}
			close(passed[c.GetName()])
		})
	}
	all.Wait()
	return first
}

// start starts one container, and waits for its startup probe.
func (in *instance) start(c *runpb.Container, input containerInputs) *failure {
	container := input.container(c, func(line string) { in.log(c, stdout, line) })
	container.Env = append(container.Env, in.rev.env()...)
	if c == in.rev.container() {
		container.Env = append(container.Env, "PORT="+strconv.Itoa(int(in.rev.port())))
	}
	in.starting.Lock()
	if in.lifetime.Err() != nil {
		in.starting.Unlock()
		return NeverListens.failure(in.rev, c)
	}
	running, err := in.Start(in.lifetime, container)
	in.starting.Unlock()
	if err != nil {
		in.log(c, system, "Application failed to start: "+err.Error())
		return NeverListens.failure(in.rev, c)
	}
	in.server.running.Go(func() {
		code := running.Wait()
		if in.lifetime.Err() == nil {
			in.log(c, system, fmt.Sprintf("Container called exit(%d).", code))
			in.cancel()
		}
	})
	if c.GetStartupProbe() == nil {
		return nil
	}
	return in.probe(c)
}

func (in *instance) probe(c *runpb.Container) *failure {
	p := c.GetStartupProbe()
	port := probePort(p)
	ctx, allowed := in.lifetime, seconds(p.GetInitialDelaySeconds()+p.GetFailureThreshold()*p.GetPeriodSeconds())
	if limit := in.runtime.StartupLimit; limit > 0 && limit < allowed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
		allowed = limit
	}
	notice := time.AfterFunc(slowStart, func() {
		in.runtime.notify(in.source(c), fmt.Sprintf("Waiting up to %s for the startup probe on port %d. "+
			"The container must listen on that port, and on 0.0.0.0 rather than 127.0.0.1.", allowed, port))
	})
	defer notice.Stop()

	target := probeTarget{port: port, address: in.Address(port), boot: seconds(p.GetPeriodSeconds()), forwarded: true}
	err := passProbe(ctx, c, target)
	if err == nil {
		return nil
	}
	if in.lifetime.Err() != nil {
		return NeverListens.failure(in.rev, c)
	}
	in.log(c, system, err.Error())
	if p.GetTcpSocket() != nil {
		return NeverListens.failure(in.rev, c)
	}
	return FailsProbe.failure(in.rev, c)
}

func (in *instance) source(c *runpb.Container) string {
	if c == in.rev.app() {
		return in.rev.svc.id
	}
	return in.rev.svc.id + "/" + c.GetName()
}

func (in *instance) log(c *runpb.Container, stream logStream, line string) {
	in.server.lockAndLog(in.rev, c, stream, line)
	in.runtime.notify(in.source(c), line)
}

// container converts c to the engine's type.
func (p containerInputs) container(c *runpb.Container, log func(string)) engine.Container {
	return engine.Container{
		Image: p.image.Local, Command: c.GetCommand(), Args: c.GetArgs(),
		Env: slices.Clone(p.env), Files: p.files, Mounts: p.mounts, Log: log,
	}
}

// runTask runs a job's task as a real container, until it exits or ctx ends.
func (r Runtime) runTask(
	ctx context.Context, job string, c *runpb.Container, input containerInputs,
) (result ExecutionResult) {
	log := func(line string) {
		result.Logs = append(result.Logs, line)
		r.notify(job, line)
	}
	in, err := r.Engine.NewInstance(ctx, engine.Layout{Hosts: r.Hosts})
	if err != nil {
		return ExecutionResult{ExitCode: 1, Logs: []string{"Application failed to start: " + err.Error()}}
	}
	running, err := in.Start(ctx, input.container(c, log))
	if err != nil {
		in.Close()
		return ExecutionResult{ExitCode: 1, Logs: []string{"Application failed to start: " + err.Error()}}
	}
	select {
	case <-running.Exited():
		in.Close()
		result.ExitCode = running.Wait()
	case <-ctx.Done():
		in.Close()
		log("The task was stopped: " + ctx.Err().Error())
		result.ExitCode = 1
	}
	return result
}
