package gcp

import (
	"testing"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestRolloutStates(t *testing.T) {
	const (
		pending   = runpb.Condition_CONDITION_PENDING
		succeeded = runpb.Condition_CONDITION_SUCCEEDED
		failed    = runpb.Condition_CONDITION_FAILED
	)
	for name, test := range map[string]struct {
		generation, observed int64
		reconciling          bool
		state                runpb.Condition_State
		created, ready       string
		want                 spec.Rollout
	}{
		"create accepted":        {1, 0, true, pending, "", "", spec.Rolling},
		"ready":                  {1, 1, false, succeeded, "r1", "r1", spec.Serving},
		"update accepted":        {2, 1, true, pending, "r1", "r1", spec.Rolling},
		"update failed":          {2, 2, false, failed, "r2", "r1", spec.Failed},
		"update failed, behind":  {2, 1, false, failed, "r2", "r1", spec.Failed},
		"create failed":          {1, 1, false, failed, "r1", "", spec.Failed},
		"create failed, behind":  {1, 0, false, failed, "r1", "", spec.Failed},
		"the last failure":       {2, 1, true, failed, "r1", "", spec.Rolling},
		"the last success":       {2, 1, false, succeeded, "r1", "r1", spec.Rolling},
		"an older one serves":    {2, 2, false, succeeded, "r2", "r1", spec.Rolling},
		"success with no server": {1, 1, false, succeeded, "", "", spec.Rolling},
		"delete accepted":        {2, 1, true, pending, "r1", "r1", spec.Deleting},
	} {
		service := &runpb.Service{
			Generation: test.generation, ObservedGeneration: test.observed, Reconciling: test.reconciling,
			TerminalCondition: &runpb.Condition{State: test.state}, Conditions: []*runpb.Condition{{State: succeeded}},
			LatestCreatedRevision: test.created, LatestReadyRevision: test.ready,
		}
		if test.want == spec.Deleting {
			service.DeleteTime = &timestamppb.Timestamp{Seconds: 1}
		}
		if got := liveOf(testRef, service).Rollout; got != test.want {
			t.Errorf("%s: rollout %d, want %d", name, got, test.want)
		}
	}
}

func TestEditsByHand(t *testing.T) {
	const altered = "traffic or containers"
	want := spec.Wanted{
		Spec: spec.Service{Image: "app", MilliCPU: 1000, MemoryBytes: 1 << 30, MaxInstances: 2, Access: spec.AccessPrivate},
	}
	for i, test := range []struct {
		edit  func(*runpb.Service)
		drift string
	}{
		{func(s *runpb.Service) {
			s.Template.Containers[0].Resources.Limits = map[string]string{"cpu": "1000m", "memory": "1024Mi"}
		}, ""},
		{func(s *runpb.Service) {
			s.Traffic = append(s.Traffic, &runpb.TrafficTarget{Revision: "r0", Tag: "old"})
		}, ""},
		{func(s *runpb.Service) { s.Template.Containers[0].Resources.Limits["memory"] = "1G" }, "memory"},
		{func(s *runpb.Service) { s.Traffic = []*runpb.TrafficTarget{{Revision: "r0", Percent: 100}} }, altered},
		{func(s *runpb.Service) { s.Template.Containers = append(s.Template.Containers, &runpb.Container{}) }, "sidecars"},
		{func(s *runpb.Service) { s.DefaultUriDisabled = true }, altered},
		{func(s *runpb.Service) { s.Scaling = &runpb.ServiceScaling{MinInstanceCount: 1} }, "min_instances"},
		{func(s *runpb.Service) { s.InvokerIamDisabled = true }, "access"},
	} {
		service := serviceOf(want, &spec.Live{})
		service.LatestReadyRevision = serviceName(testRef) + "/revisions/r1"
		test.edit(service)
		live := liveOf(testRef, service)
		if got := spec.Drift(want.Spec, live); got != test.drift || live.ReadyRevision != "r1" {
			t.Errorf("edit %d: drift %q at revision %q, want %q at r1", i, got, live.ReadyRevision, test.drift)
		}
	}
}
