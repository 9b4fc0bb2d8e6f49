package config

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

const maxOpenPaths = 20

func openPaths() valueType[[]spec.PathPattern] {
	return atMost(maxOpenPaths, listOf(parsedText(parseOpenPath)))
}

func parseOpenPath(text string) (spec.PathPattern, error) {
	// A final slash is part of the path. Django and others give their endpoints one.
	trimmed := strings.TrimSuffix(text, "/")
	isClean := text == "/" || path.IsAbs(trimmed) && path.Clean(trimmed) == trimmed && trimmed != "/"
	if !isClean || !consistsOf(text, 255, upperCase+"/._~@:*-") {
		return "", errors.New("must be a path such as /webhooks/stripe or /webhooks/**, " +
			"of at most 255 letters, digits and ._~@:-, with no .. or //")
	}
	if strings.HasPrefix(strings.ToLower(text), gatewayPrefix) {
		return "", errors.New("cannot start with " + gatewayPrefix + ", which the guard answers itself")
	}
	isPartlyWild := func(segment string) bool { return segment != "*" && strings.Contains(segment, "*") }
	if slices.ContainsFunc(strings.Split(strings.TrimSuffix(text, "/**"), "/"), isPartlyWild) {
		return "", errors.New("can have * only as a whole segment, and ** only as the last segment")
	}
	return spec.PathPattern(text), nil
}

// AllowsOpenPaths reports whether the rule lets a preview with sign-in open these paths to anyone.
// A rule without open_paths allows every path if it allows public previews, and otherwise none.
func (r Rule) AllowsOpenPaths(patterns ...spec.PathPattern) bool {
	if r.settings != nil && r.settings.openPaths.given {
		return spec.IncludeAll(r.settings.openPaths.value, patterns)
	}
	return len(patterns) == 0 || r.AllowsPublic()
}

// openPaths returns the paths that a service's guard opens. A public service has no need of any.
func (r *renderer) openPaths(s *serviceSettings, access spec.Access) []spec.PathPattern {
	patterns := s.openPaths.value
	if len(patterns) == 0 || access == spec.AccessPublic {
		return nil
	}
	if access != spec.AccessReviewers {
		r.add(s.openPaths.at, "open_paths needs access: reviewers, and this service has access: %s; "+
			"remove open_paths or change access", access)
		return nil
	}
	for _, pattern := range patterns {
		if !r.target.NoPolicy && !r.target.Rule.AllowsOpenPaths(pattern) {
			r.add(s.openPaths.at, "the policy does not allow the open path %s for this repository; "+
				"remove it, or ask the operator to add it to open_paths", quote(string(pattern)))
		}
	}
	return slices.Clone(patterns)
}
