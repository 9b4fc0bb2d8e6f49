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
	// start returns how starting went. It blocks, so call it without the lock.
	start func() *failure
	stop  context.CancelFunc
	// address is where the container listens, if it is a process.
	address string
}

func (s *Server) newRevision(svc *service) *revision {
	t := proto.CloneOf(svc.state.GetTemplate())
	uid := uuid.NewString()
	id := cmp.Or(t.GetRevision(), fmt.Sprintf("%s-%05d-%s", svc.id, len(svc.revisions)+1, uid[:3]))
	filter := fmt.Sprintf("resource.type=%q\nresource.labels.service_name=%q\nresource.labels.revision_name=%q", logResource, svc.id, id)
	ctx, stop := context.WithCancel(s.life)
	rev := &revision{svc: svc, stop: stop, state: &runpb.Revision{
		Name: svc.state.GetName() + "/revisions/" + id, Uid: uid, Service: svc.id, Generation: 1, Reconciling: true,
		CreateTime: svc.state.GetUpdateTime(), UpdateTime: svc.state.GetUpdateTime(),
		Labels: t.GetLabels(), Annotations: t.GetAnnotations(),
		Scaling: t.GetScaling(), VpcAccess: t.GetVpcAccess(), Timeout: t.GetTimeout(), ServiceAccount: t.GetServiceAccount(),
		MaxInstanceRequestConcurrency: t.GetMaxInstanceRequestConcurrency(),
		Containers:                    t.GetContainers(), Volumes: t.GetVolumes(),
		LogUri: "https://console.cloud.google.com/logs/viewer?" + url.Values{"project": {s.project.ID}, "advancedFilter": {filter}}.Encode(),
	}}
	rev.start = sync.OnceValue(func() *failure {
		image, env, failed := s.prepare(rev)
		if failed != nil {
			return failed
		}
		if len(image.Command) > 0 {
			failed = s.runContainer(ctx, rev, image.Command, env)
		} else {
			failed = image.Outcome.failure(rev)
		}
		if failed != nil {
			stop()
		}
		return failed
	})
	return rev
}

// prepare imports the revision's image and reads its secrets.
func (s *Server) prepare(rev *revision) (Image, []string, *failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := rev.container()
	image, pinned := s.pull(c.GetImage())
	if image == nil {
		return Image{}, nil, ImageVanishes.failure(rev)
	}
	c.Image, c.Name = pinned, cmp.Or(c.GetName(), "app-1")

	env := []string{"K_SERVICE=" + rev.svc.id, "K_CONFIGURATION=" + rev.svc.id, "K_REVISION=" + rev.id()}
	for i, v := range c.GetEnv() {
		value := v.GetValue()
		if ref := v.GetValueSource().GetSecretKeyRef(); ref != nil {
			name, account := path.Base(ref.GetSecret()), rev.state.GetServiceAccount()
			version := fmt.Sprintf("projects/%s/secrets/%s/versions/%s", s.project.Number, name, cmp.Or(ref.GetVersion(), "latest"))
			stored, ok := s.secrets[name]
			if !ok {
				return Image{}, nil, secretMissing(i, version)
			}
			if !s.canRead(stored, account) {
				return Image{}, nil, secretDenied(i, version, account)
			}
			value = stored.value
		}
		env = append(env, v.GetName()+"="+value)
	}
	for _, line := range image.Logs {
		s.log(rev, stdout, line)
	}
	return image.Image, env, nil
}

func (rev *revision) id() string { return path.Base(rev.state.GetName()) }

func (rev *revision) container() *runpb.Container { return rev.state.GetContainers()[0] }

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
