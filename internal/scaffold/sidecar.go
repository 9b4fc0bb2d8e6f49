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

// nameSidecars gives each sidecar a valid name. It keeps the source's name if preview.yaml accepts it.
// A sidecar with no name is named after its image.
func (s *service) nameSidecars() {
	taken := names{spec.MainContainer: true}
	for _, c := range s.sidecars {
		c.sidecar = taken.claim(cmp.Or(nameFrom(c.sourceName), nameFrom(path.Base(repositoryOf(c.image))), "sidecar"))
		if c.sourceName != "" && c.sidecar != c.sourceName {
			s.noteReview("sidecars."+c.sidecar,
				fmt.Sprintf("the source calls it %q, a name that is taken or that a sidecar cannot have", c.sourceName))
		}
	}
}

func (s *service) sidecarSettings() mapping {
	all := newMapping()
	for _, c := range s.sidecars {
		m := newMapping()
		m.addText("image", c.image)
		m.Content = append(m.Content, s.containerSettings(c).Content...)
		all.addMapping(c.sidecar, m)
	}
	return all
}

// settingsIn returns the container's settings inside a service's. The result's Node is nil if prune
// removed the container.
func (c *container) settingsIn(service mapping) mapping {
	if c.sidecar == "" {
		return service
	}
	return service.at("sidecars", c.sidecar)
}

// addDependencies adds depends_on to a service. Call it after prune, which may remove sidecars.
func (s *service) addDependencies(m mapping) {
	for _, c := range s.containers() {
		written := c.settingsIn(m)
		if written.Node == nil {
			continue
		}
		list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		written.add("depends_on", list)
		for _, name := range sortedSet(c.dependsOn) {
			if cause := s.addDependency(m, list, name); cause != "" {
				s.noteDropped(c.key("depends_on")+"."+name, cause)
			}
		}
		// Without the key, a service waits for every sidecar that has a probe.
		if len(list.Content) == 0 && (c.sidecar != "" || !s.hasProbedSidecar(m)) {
			written.remove("depends_on")
		}
	}
}

// addDependency adds a container to one of m's depends_on lists. If that is not possible, it returns
// the reason.
func (s *service) addDependency(m mapping, list *yaml.Node, sourceName string) (cause string) {
	all := s.containers()
	i := slices.IndexFunc(all, func(c *container) bool { return c.sourceName == sourceName })
	if i < 0 || all[i].settingsIn(m).Node == nil {
		return "the preview has no such sidecar to wait for"
	}
	list.Content = append(list.Content, scalar(cmp.Or(all[i].sidecar, spec.MainContainer)))
	var problems config.Problems
	if _, _, err := parse(singleService(s.name, m)); errors.As(err, &problems) {
		list.Content = list.Content[:len(list.Content)-1]
		return problems[0].Cause
	}
	return ""
}

// hasProbedSidecar reports whether m has a sidecar with a startup probe or a port.
func (s *service) hasProbedSidecar(m mapping) bool {
	return slices.ContainsFunc(s.sidecars, func(c *container) bool {
		sidecar := c.settingsIn(m)
		return sidecar.has("startup_probe") || sidecar.has("port")
	})
}
