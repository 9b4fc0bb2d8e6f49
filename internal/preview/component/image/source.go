package image

import "github.com/previewbot/previewbot/internal/spec"

// SourceRequest names the source of one build.
type SourceRequest struct {
	Commit string
	// Repository is OWNER/NAME of the pull request's base.
	Repository string
	Build      spec.Build
	Fork       bool
	// Submodules are lower-case patterns for the other repositories that
	// submodules may come from. A fork has none.
	Submodules []string
}

// BuildContext is what a commit has in a build's context.
type BuildContext struct {
	// Fingerprint changes when, and only when, the build's source does.
	Fingerprint string
	// Dockerfile is a path from the context, or empty for buildpacks.
	Dockerfile string
}
