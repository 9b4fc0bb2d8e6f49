package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/spec"
)

// nameSidecars keeps each name that preview.yaml takes. A sidecar with none is
// named after its image.
func (s *service) nameSidecars() {
	taken := names{spec.MainContainer: true}
	for _, c := range s.sidecars {
		c.sidecar = taken.claim(cmp.Or(nameFrom(c.sourceName), nameFrom(path.Base(repositoryOf(c.image))), "sidecar"))
		if c.sourceName != "" && c.sidecar != c.sourceName {
			s.check("sidecars."+c.sidecar, fmt.Sprintf("the source calls it %q, a name that is taken or that a sidecar cannot have", c.sourceName))
		}
	}
}

func (s *service) sidecarSettings() mapping {
	all := newMapping()
	for _, c := range s.sidecars {
		m := newMapping()
		m.text("image", c.image)
		m.Content = append(m.Content, s.containerSettings(c).Content...)
		all.nest(c.sidecar, m)
	}
	return all
}

// in returns the container's part of a service. Its Node is nil if that was pruned.
func (c *container) in(service mapping) mapping {
	if c.sidecar == "" {
		return service
	}
	return service.at("sidecars", c.sidecar)
}

// order adds depends_on to a service that is already valid, since only that shows
// which sidecars are left to wait for.
func (s *service) order(m mapping) {
	for _, c := range s.containers() {
		written := c.in(m)
		if written.Node == nil {
			continue
		}
		list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		written.add("depends_on", list)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(c.dependsOn))) {
			if cause := s.depend(m, list, name); cause != "" {
				s.dropped(c.key("depends_on")+"."+name, cause)
			}
		}
		// Without the key, a service waits for every sidecar that has a probe.
		if len(list.Content) == 0 && (c.sidecar != "" || !s.probed(m)) {
			written.remove("depends_on")
		}
	}
}

// depend adds a container to one of m's depends_on lists, or returns why it cannot.
func (s *service) depend(m mapping, list *yaml.Node, sourceName string) (cause string) {
	if sourceName == s.main.sourceName {
		return "only a sidecar can be waited for, and this is the container that takes requests"
	}
	i := slices.IndexFunc(s.sidecars, func(c *container) bool { return c.sourceName == sourceName })
	if i < 0 || s.sidecars[i].in(m).Node == nil {
		return "the preview has no such sidecar to wait for"
	}
	list.Content = append(list.Content, scalar(s.sidecars[i].sidecar))
	var problems config.Problems
	if _, _, err := parse(only(s.name, m)); errors.As(err, &problems) {
		list.Content = list.Content[:len(list.Content)-1]
		return problems[0].Cause
	}
	return ""
}

// probed reports whether m has a sidecar that can be waited for.
func (s *service) probed(m mapping) bool {
	return slices.ContainsFunc(s.sidecars, func(c *container) bool { return c.in(m).has("startup_probe") || c.in(m).has("port") })
}
