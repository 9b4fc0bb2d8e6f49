package scaffold

import (
	"errors"
	"fmt"
	"slices"
)

// Cloud Run's limits on an instance's containers, and on the variables of each.
const (
	maxContainers = 10
	maxEnv        = 1000
)

// container holds the settings of a sidecar or of a service's main container.
type container struct {
	source *field
	// sourceName is the container's name in the source. dependsOn uses these names.
	sourceName string
	// sidecar is its name in the draft, and empty for the service's own container.
	sidecar string

	image, port, cpu, memory    string
	command, args, dependsOn    []string
	env, secrets, files, mounts []pair
	startup, liveness           *probe
}

type probe struct {
	kind, port, path, service         string
	headers                           []pair
	delay, period, timeout, threshold string
}

// key returns the path in the service of one of the container's keys.
func (c *container) key(name string) string {
	if c.sidecar == "" {
		return name
	}
	return "sidecars." + c.sidecar + "." + name
}

func (s *service) containers() []*container { return append([]*container{&s.main}, s.sidecars...) }

// readContainers reads the container settings that have the same form in the v1 and v2 APIs. The
// function secret returns the secret that a variable comes from, or "".
func (s *service) readContainers(containers *field, secret func(variable *field) string) {
	all := containers.list()
	switch {
	case len(all) == 0:
		s.err = errors.New("its template has no containers; if this is a patch, render the whole service first")
		return
	case len(all) > maxContainers:
		s.err = fmt.Errorf("it has %d containers, and Cloud Run's limit is %d", len(all), maxContainers)
		return
	}
	s.converted = true
	// The main container is the first that has a port, or else the first of all.
	hasPort := func(f *field) bool { return len(f.at("ports").list()) > 0 }
	mainIndex := max(0, slices.IndexFunc(all, hasPort))
	for i, f := range all {
		switch {
		case i == mainIndex:
			s.main = *s.readContainer(f, secret)
		case validImage(literal(f.at("image").text())):
			s.sidecars = append(s.sidecars, s.readContainer(f, secret))
		default:
			s.dropField(f, fmt.Sprintf("the image of the sidecar %q is missing, "+
				"a placeholder or one that preview.yaml refuses; add it under sidecars with another, or with build",
				f.at("name").text()))
		}
	}
	s.nameSidecars()
}

func (s *service) readContainer(f *field, secret func(*field) string) *container {
	limits := f.at("resources", "limits")
	c := &container{
		source: f, sourceName: f.at("name").text(), image: f.at("image").text(),
		command: f.at("command").texts(), args: f.at("args").texts(),
		cpu: limits.at("cpu").text(), memory: limits.at("memory").text(),
		startup: readProbe(f.at("startupProbe")), liveness: readProbe(f.at("livenessProbe")),
	}
	if ports := f.at("ports").list(); len(ports) > 0 {
		c.port = ports[0].at("containerPort").text()
		ports[0].at("protocol").accept("TCP")
		if name := ports[0].at("name"); !name.accept("http1", "") {
			s.dropField(name, "a preview is served over HTTP/1, not h2c")
		}
	}
	s.readEnv(c, f.at("env").list(), secret)
	return c
}

func (s *service) readEnv(c *container, variables []*field, secret func(*field) string) {
	if len(variables) > maxEnv {
		s.err = fmt.Errorf("it has %d environment variables, and Cloud Run's limit is %d", len(variables), maxEnv)
		return
	}
	for i, variable := range variables {
		name, value := variable.at("name").text(), variable.at("value")
		switch {
		case name == "":
			s.dropField(variable, "has no name")
		case slices.ContainsFunc(variables[i+1:], func(later *field) bool { return later.at("name").accept(name) }):
			s.dropField(variable, "a later entry sets "+name+" again")
		case variable.at("valueFrom") != nil || variable.at("valueSource") != nil:
			if ref := secret(variable); ref != "" {
				c.secrets = append(c.secrets, pair{name, ref})
			} else {
				s.dropField(variable, name+" comes from something other than a Secret Manager secret")
			}
		case value != nil && !value.scalar():
			s.dropField(variable, "the value of "+name+" is not text")
		default:
			c.env = append(c.env, pair{name, value.text()})
		}
	}
}

func readProbe(f *field) *probe {
	for _, protocol := range []pair{{"httpGet", "http"}, {"tcpSocket", "tcp"}, {"grpc", "grpc"}} {
		action := f.at(protocol.name)
		if action == nil {
			continue
		}
		p := &probe{
			kind:      protocol.value,
			port:      action.at("port").text(),
			path:      action.at("path").text(),
			service:   action.at("service").text(),
			delay:     f.at("initialDelaySeconds").text(),
			period:    f.at("periodSeconds").text(),
			timeout:   f.at("timeoutSeconds").text(),
			threshold: f.at("failureThreshold").text(),
		}
		f.at("successThreshold").accept("1")
		action.at("scheme").accept("HTTP")
		for _, header := range action.at("httpHeaders").list() {
			p.headers = append(p.headers, pair{header.at("name").text(), header.at("value").text()})
		}
		return p
	}
	return nil
}
