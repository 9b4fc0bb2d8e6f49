package spec

import (
	"slices"
	"strings"
)

// PathPattern is an item of `open_paths`. It is a clean path. A segment `*` stands for any one
// segment, and a last segment `**` stands for any number of segments, including none.
type PathPattern string

// Matches reports whether a path fits the pattern. The caller must refuse a path that a server
// could take for another path, such as one with a `..` segment.
func (p PathPattern) Matches(path string) bool {
	return p.fits(path, func(segment string) bool { return segment != "" })
}

// Includes reports whether p matches every path that other matches.
func (p PathPattern) Includes(other PathPattern) bool {
	return p.fits(string(other), func(segment string) bool { return segment != "" && segment != "**" })
}

// fits compares segment by segment. isOne says which segments a `*` stands for.
func (p PathPattern) fits(path string, isOne func(segment string) bool) bool {
	segments := strings.Split(path, "/")
	for _, want := range strings.Split(string(p), "/") {
		switch {
		case want == "**":
			return true
		case len(segments) == 0:
			return false
		case want == "*" && !isOne(segments[0]), want != "*" && want != segments[0]:
			return false
		}
		segments = segments[1:]
	}
	return len(segments) == 0
}

// IncludeAll reports whether each of patterns is included in one of bounds.
func IncludeAll(bounds, patterns []PathPattern) bool {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(bounds, func(bound PathPattern) bool { return bound.Includes(pattern) }) {
			return false
		}
	}
	return true
}
