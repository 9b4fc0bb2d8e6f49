package spec_test

import (
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestPathPatternMatches(t *testing.T) {
	for pattern, c := range map[spec.PathPattern]struct{ yes, no []string }{
		"/":          {[]string{"/"}, []string{"", "/a", "//"}},
		"/**":        {[]string{"/", "/a", "/a/b/"}, []string{"a", "*"}},
		"/hook":      {[]string{"/hook"}, []string{"/hook/", "/hooks", "/Hook", "/hook/a", "/a/hook", "hook"}},
		"/hook/":     {[]string{"/hook/"}, []string{"/hook", "/hook/a", "/hook//"}},
		"/hook/*":    {[]string{"/hook/a", "/hook/*"}, []string{"/hook", "/hook/", "/hook/a/", "/hook/a/b"}},
		"/*/hook":    {[]string{"/a/hook"}, []string{"//hook", "/hook", "/a/b/hook"}},
		"/hook/**":   {[]string{"/hook", "/hook/", "/hook/a/b"}, []string{"/", "/hooks", "/hooks/a"}},
		"/hook/*/**": {[]string{"/hook/a", "/hook/a/b"}, []string{"/hook", "/hook/"}},
	} {
		for _, path := range c.yes {
			if !pattern.Matches(path) {
				t.Errorf("%s does not match %q", pattern, path)
			}
		}
		for _, path := range c.no {
			if pattern.Matches(path) {
				t.Errorf("%s matches %q", pattern, path)
			}
		}
	}
}

// Includes is compared with its definition, over paths that are longer than any of the patterns.
func TestAPatternIncludesThoseWhosePathsItAllMatches(t *testing.T) {
	patterns := []spec.PathPattern{
		"/", "/**", "/*", "/*/", "/*/**", "/a", "/a/", "/b", "/a/*", "/a/**", "/a/b", "/*/b", "/a/*/**", "/a/b/**",
	}
	paths := []string{""}
	for i := 0; len(paths[i]) < 6; i++ {
		if paths[i] == "" || paths[i][len(paths[i])-1] != '/' {
			paths = append(paths, paths[i]+"/", paths[i]+"/a", paths[i]+"/b", paths[i]+"/c")
		}
	}
	for _, outer := range patterns {
		for _, inner := range patterns {
			want := true
			for _, path := range paths[1:] {
				want = want && (outer.Matches(path) || !inner.Matches(path))
			}
			if got := outer.Includes(inner); got != want {
				t.Errorf("%s includes %s = %t, want %t", outer, inner, got, want)
			}
		}
	}
}

func TestIncludeAll(t *testing.T) {
	type list = []spec.PathPattern
	for _, c := range []struct {
		bounds, patterns list
		want             bool
	}{
		{nil, nil, true},
		{nil, list{"/a"}, false},
		{list{"/a/**", "/b"}, list{"/b", "/a/*"}, true},
		{list{"/a/**", "/b"}, list{"/a", "/b/"}, false},
	} {
		if got := spec.IncludeAll(c.bounds, c.patterns); got != c.want {
			t.Errorf("IncludeAll(%q, %q) = %t", c.bounds, c.patterns, got)
		}
	}
}
