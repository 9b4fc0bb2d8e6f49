package fakegoogle

import (
	"path"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// rollOut completes the rollout of the generation that was just written. rev is the latest revision. A revision
// starts only once, so a write that does not change a failed template fails again.
func (s *Server) rollOut(svc *service, rev *revision) (*longrunningpb.Operation, error) {
	generation := svc.state.GetGeneration()
	return s.begin(svc, func(op *operation) {
		failed := rev.start()
		s.mu.Lock()
		defer s.mu.Unlock()
		rev.state.Reconciling, rev.state.ObservedGeneration = false, 1
		rev.state.Conditions = []*runpb.Condition{condition("Ready", failed), condition("ContainerHealthy", failed)}
		if svc.state.GetGeneration() != generation {
			op.finish(svc.state, status.New(codes.Aborted, "The operation was superseded by a later one."))
			return
		}
		op.finish(svc.state, s.finishReconcile(svc, rev, failed))
	})
}

// finishReconcile marks the service as reconciled, and returns the error for its operation.
func (s *Server) finishReconcile(svc *service, rev *revision, failed *failure) *status.Status {
	state := svc.state
	state.Reconciling, state.LatestCreatedRevision = false, rev.state.GetName()
	if failed == nil || !s.switches.ObservedStaysBehind {
		state.ObservedGeneration = state.GetGeneration()
	}
	if failed != nil {
		failed = s.serviceFailure(rev, *failed)
	}
	state.TerminalCondition = condition("Ready", failed)
	state.Conditions = []*runpb.Condition{condition("RoutesReady", failed), condition("ConfigurationsReady", failed)}
	if failed != nil {
		return status.New(failed.code, failed.message)
	}
	state.LatestReadyRevision = rev.state.GetName()
	svc.route(rev)
	s.showAddresses(svc, state, svc.ingress)
	return nil
}

// serviceFailure returns a revision's failure in the words that its service uses to report it.
func (s *Server) serviceFailure(rev *revision, f failure) *failure {
	if !s.switches.BareFailureMessages {
		f.message = "Revision '" + rev.id() + "' is not ready and cannot serve traffic. " + f.message
	}
	if f.startup && s.switches.StartupFailsAsInternal {
		f.code = codes.Internal
	}
	return &f
}

// route applies the service's traffic targets, and stops the containers that no longer get traffic.
func (svc *service) route(latest *revision) {
	svc.state.TrafficStatuses = nil
	share := map[*revision]int32{}
	svc.serving = latest
	for _, target := range svc.state.GetTraffic() {
		svc.state.TrafficStatuses = append(svc.state.TrafficStatuses, &runpb.TrafficTargetStatus{
			Type: target.GetType(), Revision: target.GetRevision(), Percent: target.GetPercent(), Tag: target.GetTag(),
		})
		rev := latest
		if pinned := svc.revision(path.Base(target.GetRevision())); pinned != nil {
			rev = pinned
		}
		share[rev] += target.GetPercent()
		if share[rev] > share[svc.serving] {
			svc.serving = rev
		}
	}
	for _, rev := range svc.revisions {
		if rev != latest && share[rev] == 0 {
			rev.stop()
		}
	}
}

func condition(kind string, failed *failure) *runpb.Condition {
	c := &runpb.Condition{Type: kind, State: runpb.Condition_CONDITION_SUCCEEDED, LastTransitionTime: timestamppb.Now()}
	if failed != nil {
		c.State, c.Message = runpb.Condition_CONDITION_FAILED, failed.message
		c.Reasons = &runpb.Condition_Reason{Reason: failed.reason}
	}
	return c
}
