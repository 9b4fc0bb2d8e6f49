package scaffold

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	defaultPort = "8080"
	// serverMaxInstances is what Cloud Run fills in, and previewMaxInstances
	// what Previewbot does.
	serverMaxInstances  = "100"
	previewMaxInstances = 2
)

// settings returns everything but the image, without the values that are defaults.
func (s *service) settings() mapping {
	m := newMapping()
	m.plain("port", unless(s.port, defaultPort, "0"))
	m.list("command", s.words("command", s.command))
	m.list("args", s.words("args", s.args))
	m.nest("env", s.literals("env", s.env))
	m.nest("secrets", mappingOf(s.secrets))
	m.plain("cpu", unless(s.cpu, "1", "1.0", "1000m"))
	m.plain("memory", unless(s.memory, "512Mi"))
	if s.cpuAlways {
		m.plain("cpu_idle", "false")
	}
	if s.cpuBoost {
		m.plain("cpu_boost", "true")
	}
	m.plain("concurrency", unless(s.concurrency, "80", "0"))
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
	if !s.defaultStartup() {
		m.nest("startup_probe", s.probe("startup_probe", s.startup))
	}
	m.nest("liveness_probe", s.probe("liveness_probe", s.liveness))
	if strings.HasSuffix(s.account, "-compute@developer.gserviceaccount.com") {
		s.dropped("service_account", "the source runs as the default compute account; the preview runs as the operator's runtime account")
	} else {
		m.text("service_account", s.account)
	}
	m.nest("vpc", s.vpc())
	m.list("cloud_sql", s.cloudSQL)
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
		hide := credential(p.name, p.value) || key != "env" && strings.EqualFold(p.name, "Authorization")
		if hide {
			s.dropped(key+"."+p.name, "its value looks like a credential; if it is one, keep it in Secret Manager and name it under secrets")
		}
		return hide
	}))
}

// defaultStartup reports whether the probe is the one that Cloud Run adds by itself.
func (s *service) defaultStartup() bool {
	p := s.startup
	return p != nil && p.kind == "tcp" && s.probePort(p) == "" && number(p.delay) == 0 && p.period == "240" && p.timeout == "240" && p.threshold == "1"
}

func (s *service) probePort(p *probe) string { return unless(p.port, "0", cmp.Or(s.port, defaultPort)) }

func (s *service) probe(key string, p *probe) mapping {
	m, action := newMapping(), newMapping()
	if p == nil {
		return m
	}
	if masked(p.path) {
		s.dropped(key, "its path looks like it holds a credential")
		return m
	}
	action.text("path", unless(p.path, "/"))
	action.plain("port", s.probePort(p))
	action.text("service", p.service)
	action.nest("headers", s.literals(key+".http.headers", p.headers))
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

// advise notes what deserves a look among the settings that are written.
func (s *service) advise(m mapping) {
	for entry := range slices.Chunk(m.Content, 2) {
		switch key, value := entry[0].Value, entry[1]; key {
		case "env":
			s.check(key, "the values are the source's; change those that point at its databases, queues or URLs")
		case "secrets":
			for secret := range slices.Chunk(value.Content, 2) {
				text := "pull requests' code could read " + secret[1].Value + "; name one made for previews, which the policy's secrets must allow"
				if !strings.Contains(secret[1].Value, "/") {
					text += ". A bare name is in the previews' project"
				}
				s.check(key+"."+secret[0].Value, text)
			}
		case "service_account":
			s.check(key, "pull requests' code would act as "+value.Value+"; the policy's service_accounts must allow it")
		case "vpc":
			s.check(key, "pull requests' code would reach the source's network; the policy's networks must allow it. A bare name is in the previews' project and region")
		case "cloud_sql":
			s.check(key, "pull requests' code would reach "+strings.Join(s.cloudSQL, ", ")+"; the policy's networks must allow it")
		case "min_instances":
			s.check(key, "every preview keeps "+value.Value+" running, which costs money while nobody uses it; remove it to scale to zero")
		case "cpu_idle":
			s.check(key, "false costs money between requests too")
		case "ingress":
			s.check(key, "with "+value.Value+", the preview's run.app link does not open from the internet")
		}
	}
	if !m.has("access") {
		s.check("access", "the source's IAM policy was not read; a preview is public in a public repository and otherwise private, unless you set access")
	} else if s.public && !s.iap {
		s.check("access", "anyone can open the preview, also in a private repository")
	}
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
