package scaffold

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	defaultPort       = "8080"
	serverConcurrency = "80"
	// serverMaxInstances is what Cloud Run fills in, and previewMaxInstances
	// what Previewbot does.
	serverMaxInstances  = "100"
	previewMaxInstances = 2
)

// settings returns everything but the image, without the values that are defaults.
func (s *service) settings() mapping {
	m := s.containerSettings(&s.main)
	if s.cpuAlways {
		m.plain("cpu_idle", "false")
	}
	if s.cpuBoost {
		m.plain("cpu_boost", "true")
	}
	m.plain("concurrency", unless(s.concurrency, serverConcurrency, "0"))
	m.plain("timeout", unless(seconds(s.timeout), "300s", "0s"))
	m.plain("min_instances", s.minInstances)
	high := unless(s.maxInstances, serverMaxInstances)
	if high == "" && number(s.minInstances) > previewMaxInstances {
		high = s.minInstances
	}
	m.plain("max_instances", high)
	m.plain("ingress", unless(s.ingress, string(spec.IngressAll)))
	if s.iap {
		m.plain("access", string(spec.AccessIAP))
	} else if s.public {
		m.plain("access", string(spec.AccessPublic))
	}
	if strings.HasSuffix(s.account, "-compute@developer.gserviceaccount.com") {
		s.dropped("service_account", "the source runs as the default compute account; the preview runs as the operator's runtime account")
	} else {
		m.text("service_account", s.account)
	}
	m.nest("vpc", s.vpc())
	m.list("cloud_sql", s.cloudSQL)
	m.nest("volumes", s.volumeSettings())
	m.nest("sidecars", s.sidecarSettings())
	return m
}

// containerSettings returns the keys that a service and a sidecar share, but for
// image and depends_on.
func (s *service) containerSettings(c *container) mapping {
	m := newMapping()
	m.plain("port", unless(c.port, c.defaultPort(), "0"))
	m.list("command", s.words(c.key("command"), c.command))
	m.list("args", s.words(c.key("args"), c.args))
	m.nest("env", s.literals(c.key("env"), c.env))
	m.nest("secrets", mappingOf(c.secrets))
	m.nest("secret_files", mappingOf(c.files))
	m.nest("mounts", mappingOf(c.mounts))
	if c.sidecar == "" {
		m.plain("cpu", unless(c.cpu, "1", "1.0", "1000m"))
	} else {
		// Cloud Run gives a sidecar 1 CPU by default, and preview.yaml half of that.
		m.plain("cpu", unless(cmp.Or(c.cpu, "1"), "0.5", "500m"))
	}
	m.plain("memory", unless(c.memory, "512Mi"))
	if !c.defaultStartup() {
		m.nest("startup_probe", s.probe(c, "startup_probe", c.startup))
	}
	m.nest("liveness_probe", s.probe(c, "liveness_probe", c.liveness))
	return m
}

func (s *service) words(key string, words []string) []string {
	if credentialIn(words) {
		s.dropped(key, "an item looks like a credential, so the whole list is left out; add it again, and pass that value under secrets")
		return nil
	}
	return words
}

// literals leaves out the values that look like credentials.
func (s *service) literals(key string, pairs []pair) mapping {
	return mappingOf(slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool {
		hide := credential(p.name, p.value) || strings.HasSuffix(key, ".headers") && strings.EqualFold(p.name, "Authorization")
		if hide {
			s.dropped(key+"."+p.name, "its value looks like a credential; if it is one, keep it in Secret Manager and name it under secrets")
		}
		return hide
	}))
}

// defaultStartup reports whether the probe is the one that Cloud Run adds by itself
// to the container that takes requests.
func (c *container) defaultStartup() bool {
	p := c.startup
	return c.sidecar == "" && p != nil && p.kind == "tcp" && c.probePort(p) == "" &&
		number(p.delay) == 0 && p.period == "240" && p.timeout == "240" && p.threshold == "1"
}

// defaultPort is empty for a sidecar, which has none.
func (c *container) defaultPort() string {
	if c.sidecar != "" {
		return ""
	}
	return defaultPort
}

func (c *container) probePort(p *probe) string {
	return unless(p.port, "0", cmp.Or(c.port, c.defaultPort()))
}

func (s *service) probe(c *container, key string, p *probe) mapping {
	m, action := newMapping(), newMapping()
	if p == nil {
		return m
	}
	if masked(p.path) {
		s.dropped(c.key(key), "its path looks like it holds a credential")
		return m
	}
	action.text("path", unless(p.path, "/"))
	action.plain("port", c.probePort(p))
	action.text("service", p.service)
	action.nest("headers", s.literals(c.key(key)+".http.headers", p.headers))
	m.add(p.kind, action.Node)
	m.plain("initial_delay", unless(seconds(p.delay), "0s"))
	m.plain("period", unless(seconds(p.period), "0s", "10s"))
	m.plain("timeout", unless(seconds(p.timeout), "0s", "1s"))
	m.plain("failure_threshold", unless(p.threshold, "0", "3"))
	return m
}

func (s *service) vpc() mapping {
	const selfLink = "https://www.googleapis.com/compute/v1/"
	m := newMapping()
	m.text("connector", s.connector)
	m.text("network", strings.TrimPrefix(s.network, selfLink))
	m.text("subnet", strings.TrimPrefix(s.subnet, selfLink))
	m.text("egress", unless(s.egress, string(spec.EgressPrivateRanges)))
	return m
}

// unless returns "" for a value that is one of the defaults.
func unless(value string, defaults ...string) string {
	if slices.Contains(defaults, value) {
		return ""
	}
	return value
}

// number returns 0 for what is no number.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func seconds(text string) string {
	if _, err := strconv.Atoi(text); err == nil {
		return text + "s"
	}
	return text
}
