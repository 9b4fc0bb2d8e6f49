package scaffold

import (
	"errors"
	"fmt"
	"slices"
)

// maxEnv is Cloud Run's limit on a container's variables.
const maxEnv = 1000

// service is a source's settings in preview.yaml's terms. Values are as the
// source spells them: config.Parse judges them.
type service struct {
	name, image, port                  string
	command, args, cloudSQL            []string
	env, secrets                       []pair
	cpu, memory, concurrency, timeout  string
	cpuAlways, cpuBoost                bool
	minInstances, maxInstances         string
	ingress, account                   string
	public, iap                        bool
	startup, liveness                  *probe
	connector, network, subnet, egress string

	// converted is false for a service that has no source.
	converted bool
	notes     []Note
	err       error
}

type pair struct{ name, value string }

type probe struct {
	kind, port, path, service         string
	headers                           []pair
	delay, period, timeout, threshold string
}

func (s *service) dropped(subject, text string) {
	s.notes = append(s.notes, Note{Dropped: true, Subject: subject, Text: text})
}

func (s *service) check(subject, text string) {
	s.notes = append(s.notes, Note{Subject: subject, Text: text})
}

// drop notes a field, if the source has it.
func (s *service) drop(f *field, text string) {
	if f != nil {
		f.use()
		s.dropped(f.path(), text)
	}
}

func (s *service) noteUnread(root *field) {
	for _, path := range root.unread() {
		s.dropped(path, "preview.yaml has no such setting, or none that takes this value")
	}
}

// readContainer reads what both APIs spell alike, and returns the container
// that takes requests. secret reads a variable's secret, or returns "".
func (s *service) readContainer(containers *field, secret func(variable *field) string) *field {
	all := containers.list()
	if len(all) == 0 {
		s.err = errors.New("its template has no containers; if this is a patch, render the whole service first")
		return nil
	}
	s.converted = true
	c := all[max(0, slices.IndexFunc(all, func(c *field) bool { return len(c.at("ports").list()) > 0 }))]
	for _, other := range all {
		if other != c {
			s.drop(other, fmt.Sprintf("a preview has one container, so it lacks the sidecar %q", other.at("name").text()))
		}
	}
	c.skip("name")
	s.image, s.command, s.args = c.at("image").text(), c.at("command").texts(), c.at("args").texts()
	s.cpu, s.memory = c.at("resources", "limits", "cpu").text(), c.at("resources", "limits", "memory").text()
	if ports := c.at("ports").list(); len(ports) > 0 {
		s.port = ports[0].at("containerPort").text()
		ports[0].at("protocol").is("TCP")
		if name := ports[0].at("name"); !name.is("http1", "") {
			s.drop(name, "a preview is served over HTTP/1, not h2c")
		}
	}
	s.startup, s.liveness = readProbe(c.at("startupProbe")), readProbe(c.at("livenessProbe"))
	s.readEnv(c.at("env").list(), secret)
	return c
}

func (s *service) readEnv(variables []*field, secret func(*field) string) {
	if len(variables) > maxEnv {
		s.err = fmt.Errorf("it has %d environment variables, and Cloud Run's limit is %d", len(variables), maxEnv)
		return
	}
	for i, variable := range variables {
		name, value := variable.at("name").text(), variable.at("value")
		switch {
		case name == "":
			s.drop(variable, "has no name")
		case slices.ContainsFunc(variables[i+1:], func(later *field) bool { return later.at("name").is(name) }):
			s.drop(variable, "a later entry sets "+name+" again")
		case variable.at("valueFrom") != nil || variable.at("valueSource") != nil:
			if ref := secret(variable); ref != "" {
				s.secrets = append(s.secrets, pair{name, ref})
			} else {
				s.drop(variable, name+" comes from something other than a Secret Manager secret")
			}
		case value != nil && !value.scalar():
			s.drop(variable, "the value of "+name+" is not text")
		default:
			s.env = append(s.env, pair{name, value.text()})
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
			kind: protocol.value, port: action.at("port").text(), path: action.at("path").text(), service: action.at("service").text(),
			delay: f.at("initialDelaySeconds").text(), period: f.at("periodSeconds").text(),
			timeout: f.at("timeoutSeconds").text(), threshold: f.at("failureThreshold").text(),
		}
		f.at("successThreshold").is("1")
		action.at("scheme").is("HTTP")
		for _, header := range action.at("httpHeaders").list() {
			p.headers = append(p.headers, pair{header.at("name").text(), header.at("value").text()})
		}
		return p
	}
	return nil
}

// readTraffic passes over the default, which sends everything to the latest revision.
func (s *service) readTraffic(traffic, revision *field) {
	if revision.text() != "" {
		s.drop(revision, "each push makes a new revision, which Cloud Run names")
	}
	targets := traffic.list()
	if len(targets) > 1 || len(targets) == 1 && targets[0].at("revision").text()+targets[0].at("revisionName").text()+targets[0].at("tag").text() != "" {
		s.drop(traffic, "a preview sends all traffic to its latest revision, with no pins, splits or tags")
	} else if len(targets) == 1 {
		traffic.use()
	}
}

// dropVolume notes a volume together with its mounts.
func (s *service) dropVolume(volume, container *field) {
	name, where := volume.at("name").text(), ""
	for _, mount := range container.at("volumeMounts").list() {
		if mount.at("name").is(name) {
			where += " at " + mount.at("mountPath").text()
			mount.use()
		}
	}
	text := fmt.Sprintf("a preview has no volumes, so it lacks %q%s", name, where)
	if volume.at("secret") != nil {
		text += "; pass the secret as a variable, under secrets"
	}
	s.drop(volume, text)
}

func versioned(secret, version string) string {
	if secret == "" || version == "" || version == "latest" {
		return secret
	}
	return secret + ":" + version
}

// readScaling takes the tighter of the revision's and the service's bounds. A
// service's maximum of 20 is one that Cloud Run fills in.
func (s *service) readScaling(revisionMin, serviceMin, revisionMax, serviceMax *field) {
	s.minInstances, s.maxInstances = unless(revisionMin.text(), "0"), unless(revisionMax.text(), "0")
	if low := unless(serviceMin.text(), "0"); s.minInstances == "" || number(low) > number(s.minInstances) {
		s.minInstances = low
	}
	if high := unless(serviceMax.text(), "0", "20"); s.maxInstances == "" || high != "" && number(high) < number(s.maxInstances) {
		s.maxInstances = high
	}
}
