package detect

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	composeKey  = regexp.MustCompile(`(?m)^(?:services|include):|^\s*\{\s*"services"`)
	manifestKey = regexp.MustCompile(`(?m)^(?:apiVersion|kind):`)
)

// IsCompose reports whether a file on disk is a Compose file, and not a Kubernetes manifest.
func IsCompose(file string) bool {
	folder, err := openRepository(filepath.Dir(file))
	if err != nil {
		return false
	}
	defer folder.close()
	text := folder.text(filepath.Base(file))
	return composeKey.MatchString(text) && !manifestKey.MatchString(text)
}

// UseImage replaces a service's build with an image that CI pushes. If only one sidecar of the service
// is built, as behind a proxy, that sidecar gets the image.
func (p *Proposal) UseImage(service, image string) {
	s := p.Config.Services[service]
	if s.Static != nil {
		*s = Service{}
	}
	if p.buildpacks {
		s.Command = nil
	}
	var built []*Container
	for _, sidecar := range s.Sidecars {
		if sidecar.Build != nil {
			built = append(built, sidecar)
		}
	}
	container := &s.Container
	if s.Build == nil && len(built) == 1 {
		container = built[0]
	}
	container.Image, container.Build = image, nil
	p.Notes = slices.DeleteFunc(p.Notes, func(note Note) bool {
		return strings.Contains(note.Text, "buildpacks") || note.Text == imageToBuild
	})
}

// Rename gives a service another name, and updates what refers to the service.
func (c *Config) Rename(from, to string) error {
	if from != to && c.Services[to] != nil {
		return fmt.Errorf("another service is called %s; choose a different --name", to)
	}
	service := c.Services[from]
	delete(c.Services, from)
	c.Services[to] = service
	renamed := func(name string) string {
		if name == from {
			return to
		}
		return name
	}
	update := func(values map[string]string) {
		for name, value := range values {
			values[name] = strings.ReplaceAll(value, "${services."+from+".", "${services."+to+".")
		}
	}
	c.Primary = renamed(c.Primary)
	for prefix, name := range c.Routes {
		c.Routes[prefix] = renamed(name)
	}
	for _, hook := range c.Hooks {
		hook.Service = renamed(hook.Service)
		update(hook.Env)
	}
	for _, s := range c.Services {
		containers := []*Container{&s.Container}
		for _, sidecar := range s.Sidecars {
			containers = append(containers, sidecar)
		}
		for _, container := range containers {
			update(container.Env)
			if container.Build != nil {
				update(container.Build.Args)
			}
		}
		for _, worker := range s.Workers {
			update(worker.Env)
		}
	}
	return nil
}
