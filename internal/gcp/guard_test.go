package gcp

import (
	"testing"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/spec"
)

func guardedService() spec.Wanted {
	application := spec.Service{
		Image: "app@sha256:1", MilliCPU: 1000, MemoryBytes: 512 << 20, Access: spec.AccessReviewers,
		Sidecars: []spec.Sidecar{{Name: "cache", Image: "redis@sha256:2", StartupProbe: spec.PortProbe(28413)}},
	}
	settings := spec.Gateway{Service: "web", Routes: []spec.Route{{Prefix: "/", Local: true}}}
	return spec.Wanted{Spec: application.WithGuard("bot@sha256:3", settings), Stamp: spec.Stamp{Open: true}}
}

func TestOnlyTheGuardTakesRequests(t *testing.T) {
	want := guardedService()
	service := serviceOf(want, &spec.Live{})
	for _, c := range service.GetTemplate().GetContainers() {
		isGuard := c.GetName() == spec.GuardContainer
		if hasPort := len(c.GetPorts()) > 0; hasPort != isGuard {
			t.Errorf("%s has the ports %v", c.GetName(), c.GetPorts())
		} else if isGuard && c.GetPorts()[0].GetContainerPort() != 28414 {
			t.Errorf("the guard listens on %v, want the first port that no container names", c.GetPorts())
		}
		if waits := len(c.GetDependsOn()) == 1 && c.GetDependsOn()[0] == spec.GuardContainer; waits == isGuard {
			t.Errorf("%s starts after %v", c.GetName(), c.GetDependsOn())
		}
	}
	service.LatestReadyRevision = "web-1"
	if drifts := spec.Drifts(want.Spec, liveOf(want.Ref, service)); len(drifts) > 0 {
		t.Errorf("a service that was just written has drifted in %v", drifts)
	}
}

func TestAServiceIsPublicUnlessEveryRequestMeetsTheGuard(t *testing.T) {
	guard := func(s *runpb.Service) *runpb.Container { return s.GetTemplate().GetContainers()[2] }
	older := runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_REVISION
	for name, test := range map[string]struct {
		change func(*runpb.Service)
		want   spec.Access
	}{
		"as written":      {func(*runpb.Service) {}, spec.AccessReviewers},
		"the check is on": {func(s *runpb.Service) { s.InvokerIamDisabled = false }, spec.AccessPrivate},
		"opened by hand":  {func(s *runpb.Service) { delete(s.Annotations, annotationOpen) }, spec.AccessPublic},
		"the guard is gone": {
			func(s *runpb.Service) { s.Template.Containers = s.Template.Containers[:2] }, spec.AccessPublic,
		},
		"the guard is idle": {func(s *runpb.Service) { guard(s).Ports = nil }, spec.AccessPublic},
		"another program":   {func(s *runpb.Service) { guard(s).Command = []string{"/proxy"} }, spec.AccessPublic},
		"a tagged revision": {func(s *runpb.Service) {
			s.Traffic = append(s.Traffic, &runpb.TrafficTarget{Type: older, Revision: "web-1", Tag: "old"})
		}, spec.AccessPublic},
	} {
		service := serviceOf(guardedService(), &spec.Live{})
		test.change(service)
		if got := liveOf(spec.Ref{}, service).Spec.Access; got != test.want {
			t.Errorf("%s: access is %s, want %s", name, got, test.want)
		}
	}
}
