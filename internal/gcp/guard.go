package gcp

import (
	"slices"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/spec"
)

// splitGuard returns a template's guard, or nil, and the other containers.
func splitGuard(template *runpb.RevisionTemplate) (*spec.Guard, []*runpb.Container) {
	all := template.GetContainers()
	i := slices.IndexFunc(all, func(c *runpb.Container) bool {
		return c.GetName() == spec.GuardContainer && len(c.GetPorts()) > 0
	})
	if i < 0 {
		return nil, all
	}
	guard := spec.GuardOf(containerSpec(all[i], template.GetVolumes()), all[i].GetPorts()[0].GetContainerPort())
	return guard, slices.Delete(slices.Clone(all), i, i+1)
}

// reachesOlderRevisions reports whether a request can get to a revision other than the latest.
// Such a revision may have no guard.
func reachesOlderRevisions(service *runpb.Service) bool {
	return slices.ContainsFunc(service.GetTraffic(), func(target *runpb.TrafficTarget) bool {
		isLatest := target.GetType() == runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST
		return !isLatest && (target.GetPercent() > 0 || target.GetTag() != "")
	})
}
