package image

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// This file builds sidecars' images. Each is built as a service's own image is, under a role of its own.

// ofSidecar returns the want that builds the image of Spec.Sidecars[i].
func (w Want) ofSidecar(i int) (_ Want, isBuilt bool) {
	sidecar := w.Spec.Sidecars[i]
	build := w.SidecarBuilds[sidecar.Name]
	if build == nil {
		return Want{}, false
	}
	return Want{
		Service: build.Package.Role, Spec: spec.Service{Image: sidecar.Image}, Commit: w.Commit, Fork: w.Fork, Build: build,
	}, true
}

// Resources returns the builds, sources and images that a want keeps from being removed.
func Resources(want Want, images *ledger.Images) (resources []ledger.Resource) {
	add := func(wanted *BuildWant, state ledger.Build) {
		build, source := buildResources(wanted.Package.Role, state)
		resources = append(resources, build, source, wanted.Package)
	}
	if want.Build != nil {
		add(want.Build, images.Build)
	}
	for _, sidecar := range want.Spec.Sidecars {
		if wanted := want.SidecarBuilds[sidecar.Name]; wanted != nil {
			add(wanted, images.BuildOf(sidecar.Name))
		}
	}
	return resources
}

// retargetSidecarBuilds leaves one build in the record for each sidecar that is built, in the sidecars' order.
func retargetSidecarBuilds(want Want, images *ledger.Images) (changed bool) {
	var builds []ledger.SidecarBuild
	for i, sidecar := range want.Spec.Sidecars {
		if own, isBuilt := want.ofSidecar(i); isBuilt {
			build := images.BuildOf(sidecar.Name)
			changed = retargetBuild(own, &build, &images.Sidecars[i]) || changed
			builds = append(builds, ledger.SidecarBuild{Name: sidecar.Name, Index: i, Build: build})
		}
	}
	changed = changed || len(builds) < len(images.SidecarBuilds)
	images.SidecarBuilds = builds
	return changed
}

// buildSidecars moves each sidecar's build one step on, and adds the outcomes to the main image's result. The
// builds run side by side.
func (c Component) buildSidecars(
	ctx context.Context, want Want, in Inputs, state State, result component.Result,
) component.Result {
	for i := 0; i < len(state.SidecarBuilds) && result.Phase != component.Failed; i++ {
		sidecar := &state.SidecarBuilds[i]
		own, _ := want.ofSidecar(sidecar.Index)
		step := builder{c, own, in, buildState{&state.Sidecars[sidecar.Index], &sidecar.Build, state.Retry}}.apply(ctx)
		if step.Failure != nil {
			step.Failure.Sidecar = sidecar.Name
		}
		result.Add(step)
		hasStarted := result.Phase == component.Queued && step.Phase == component.Building
		if result.Phase == component.Ready || step.Phase == component.Failed || hasStarted {
			result.Phase, result.Failure = step.Phase, step.Failure
		}
	}
	if result.Phase == component.Failed {
		// The service cannot start without the image that failed, so the engine cancels the other builds.
		forgetRun(&state.Build)
		for i := range state.SidecarBuilds {
			forgetRun(&state.SidecarBuilds[i].Build)
		}
	}
	return result
}

// recallSidecarMethods sets how each built sidecar was built, which decides whether its command has a launcher.
func (c Component) recallSidecarMethods(ctx context.Context, want Want, in Inputs, images *ledger.Images) (err error) {
	images.SidecarBuilds = slices.Clone(images.SidecarBuilds)
	for i := 0; i < len(images.SidecarBuilds) && err == nil; i++ {
		sidecar := &images.SidecarBuilds[i]
		sidecar.Method, err = c.recallMethod(ctx, want.SidecarBuilds[sidecar.Name], in)
	}
	return err
}

// ForgetBuilt forgets the images of the built sidecars, and with main the service's own. Apply then builds those
// that the registry lacks.
func ForgetBuilt(images *ledger.Images, main bool) {
	if main {
		images.Image.Digest, images.Build = "", ledger.Build{}
	}
	for _, sidecar := range images.SidecarBuilds {
		if sidecar.Index < len(images.Sidecars) {
			images.Sidecars[sidecar.Index].Digest = ""
		}
	}
	images.SidecarBuilds = nil
}
