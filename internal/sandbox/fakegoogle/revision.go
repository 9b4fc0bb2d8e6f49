package fakegoogle

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"sync"

	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
)

type revision struct {
	svc   *service
	state *runpb.Revision
	// start starts the revision and returns the result. It blocks, so call it without the lock.
	start func() *failure
	stop  context.CancelFunc
	// address is where the container listens, if it is a process or a real container.
	address string
	// appEnv holds the application's variables as NAME=value, with the values that secrets had at the start.
	appEnv []string
}

func (s *Server) newRevision(svc *service) *revision {
	t := proto.CloneOf(svc.state.GetTemplate())
	uid := uuid.NewString()
	id := cmp.Or(t.GetRevision(), fmt.Sprintf("%s-%05d-%s", svc.id, len(svc.revisions)+1, uid[:3]))
	filter := fmt.Sprintf("resource.type=%q\nresource.labels.service_name=%q\nresource.labels.revision_name=%q",
		logResource, svc.id, id)
	ctx, stop := context.WithCancel(s.lifetime)
	rev := &revision{svc: svc, stop: stop, state: &runpb.Revision{
		Name: svc.state.GetName() + "/revisions/" + id, Uid: uid, Service: svc.id, Generation: 1, Reconciling: true,
		CreateTime: svc.state.GetUpdateTime(), UpdateTime: svc.state.GetUpdateTime(),
		Labels: t.GetLabels(), Annotations: t.GetAnnotations(),
		Scaling: t.GetScaling(), VpcAccess: t.GetVpcAccess(), Timeout: t.GetTimeout(), ServiceAccount: t.GetServiceAccount(),
		MaxInstanceRequestConcurrency: t.GetMaxInstanceRequestConcurrency(),
		Containers:                    t.GetContainers(), Volumes: t.GetVolumes(),
		LogUri: "https://console.cloud.google.com/logs/viewer?" +
			url.Values{"project": {s.project.ID}, "advancedFilter": {filter}}.Encode(),
	}}
	rev.start = sync.OnceValue(func() *failure {
		address, failed := s.run(ctx, rev)
		if failed != nil {
			stop()
			return failed
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		rev.address = address
		return nil
	})
	return rev
}

// run starts a revision's containers. It returns the address that takes requests, or "" if nothing really runs.
func (s *Server) run(ctx context.Context, rev *revision) (address string, failed *failure) {
	inputs, failed := s.prepare(rev)
	if failed != nil {
		return "", failed
	}
	app := inputs[rev.app().GetName()]
	image, env := app.image, append(rev.env(), app.env...)
	switch {
	case image.Local != "":
		address, failed = s.runInstance(ctx, rev, inputs)
	case image.Bot:
		address, failed = s.runBot(ctx, rev, image.Command, env)
	case len(image.Command) > 0:
		address, failed = s.runContainer(ctx, rev, rev.app(), image.Command, env)
	default:
		s.mu.Lock()
		failed = s.simulate(rev, rev.app(), image.Outcome)
		s.mu.Unlock()
	}
	if failed != nil || rev.guard() == nil {
		return address, failed
	}
	return s.runGuard(ctx, rev, inputs[rev.guard().GetName()], address)
}

// simulate gives a container an outcome without running it.
func (s *Server) simulate(rev *revision, c *runpb.Container, outcome Outcome) *failure {
	failsProbe := outcome == NeverListens || outcome == FailsProbe
	if failsProbe && c.GetStartupProbe() != nil && len(rev.state.GetContainers()) > 1 {
		s.log(rev, c, system, probeFailure(c))
	}
	return outcome.failure(rev, c)
}

// prepare imports the image and reads the secrets of each container in the revision. A sidecar
// takes the Outcome of its image, and never runs as a local process. A guard takes its Outcome before any other
// container starts.
func (s *Server) prepare(rev *revision) (map[string]containerInputs, *failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inputs := map[string]containerInputs{}
	for i, c := range rev.state.GetContainers() {
		in, failed := s.resolveInputs(c, rev.state.GetVolumes(), rev.state.GetServiceAccount())
		if failed != nil {
			return nil, failed
		}
		c.Image, c.Name = in.pinned, cmp.Or(c.GetName(), fmt.Sprintf("app-%d", i+1))
		inputs[c.GetName()] = in
	}
	rev.appEnv = inputs[rev.app().GetName()].env
	order := rev.state.GetContainers()
	if guard := rev.guard(); guard != nil {
		order = append([]*runpb.Container{guard}, rev.besideGuard()...)
	}
	for _, c := range order {
		image := inputs[c.GetName()].image
		for _, line := range image.Logs {
			s.log(rev, c, stdout, line)
		}
		if c == rev.app() {
			continue
		}
		if failed := s.simulate(rev, c, image.Outcome); failed != nil {
			return nil, failed
		}
	}
	return inputs, nil
}

// ServingEnv returns the variables that a service's serving application was started with, as NAME=value. The values
// of secrets are included.
func (s *Server) ServingEnv(id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	svc, err := s.serviceOf(s.requestFor(id))
	if err != nil || svc.serving == nil {
		return nil
	}
	return slices.Clone(svc.serving.appEnv)
}

// env returns the variables that Cloud Run gives to every container.
func (rev *revision) env() []string {
	return []string{"K_SERVICE=" + rev.svc.id, "K_CONFIGURATION=" + rev.svc.id, "K_REVISION=" + rev.id()}
}

func (rev *revision) id() string { return path.Base(rev.state.GetName()) }

func (rev *revision) container() *runpb.Container { return ingressOf(rev.state.GetContainers()) }

func (rev *revision) port() int32 { return rev.container().GetPorts()[0].GetContainerPort() }

func (svc *service) revision(id string) *revision {
	if i := slices.IndexFunc(svc.revisions, func(rev *revision) bool { return rev.id() == id }); i >= 0 {
		return svc.revisions[i]
	}
	return nil
}

func (s *Server) getRevision(r request) (*runpb.Revision, error) {
	if svc, err := s.serviceOf(r); err == nil && svc.revision(r.child) != nil {
		return svc.revision(r.child).state, nil
	}
	return nil, s.notFound("REVISION", r.region, r.child)
}
