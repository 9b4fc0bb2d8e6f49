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
		inputs, failed := s.prepare(rev)
		if failed != nil {
			return failed
		}
		ingress := inputs[rev.container().GetName()]
		image, env := ingress.image, append(rev.env(), ingress.env...)
		switch {
		case image.Local != "":
			failed = s.runInstance(ctx, rev, inputs)
		case image.Bot:
			failed = s.runBot(ctx, rev, image.Command, env)
		case len(image.Command) > 0:
			failed = s.runContainer(ctx, rev, image.Command, env)
		default:
			failed = image.Outcome.failure(rev)
		}
		if failed != nil {
			stop()
		}
		return failed
	})
	return rev
}

// prepare imports the image and reads the secrets of each container in the revision. A sidecar
// takes the Outcome of its image, and never runs as a local process.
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
		for _, line := range in.image.Logs {
			s.log(rev, stdout, line)
		}
		inputs[c.GetName()] = in
		if failed := in.image.Outcome.failure(rev); failed != nil && c != rev.container() {
			return nil, failed
		}
	}
	return inputs, nil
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
