package config

import (
	"errors"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	startupProbe  = "startup_probe"
	livenessProbe = "liveness_probe"
)

// Cloud Run's limits and defaults for probes.
const (
	maxStartup       = 240 * time.Second
	maxLiveness      = time.Hour
	defaultPeriod    = 10 * time.Second
	defaultThreshold = 3
)

type probeSettings struct {
	http, tcp, grpc        setting[probeAction]
	delay, timeout, period setting[time.Duration]
	threshold              setting[int32]
}

// probeAction holds the keys of all three protocols.
type probeAction struct {
	port          setting[int32]
	path, service setting[template]
	headers       setting[[]named[template]]
}

func probeTable(scope string) table[probeSettings] {
	type T = probeSettings
	type A = probeAction
	limit := maxLiveness
	if scope == startupProbe {
		limit = maxStartup
	}
	port := newKey("port", "The port to probe.", portNumber(), func(a *A) *setting[int32] { return &a.port })
	http := table[A]{scope: "http", keys: []key[A]{
		newKey("path", "The path to request.", probePath(), func(a *A) *setting[template] { return &a.path }),
		port,
		newKey("headers", "Headers to send.", mapOf(checkHeaderName, headerValue()),
			func(a *A) *setting[[]named[template]] { return &a.headers }),
	}}
	tcp := table[A]{scope: "tcp", keys: []key[A]{port}}
	grpc := table[A]{scope: "grpc", keys: []key[A]{
		port,
		newKey("service", "The service to ask about.", freeText(), func(a *A) *setting[template] { return &a.service }),
	}}
	check := func(d *decoder, at position, s *T) { checkProbe(d, at, scope, s) }
	return table[T]{scope: scope, check: check, keys: []key[T]{
		newKey("http", "Probe with an HTTP GET.",
			object(http), func(s *T) *setting[A] { return &s.http }),
		newKey("tcp", "Probe by opening a connection; for startup only.",
			object(tcp), func(s *T) *setting[A] { return &s.tcp }),
		newKey("grpc", "Probe with the gRPC health protocol.",
			object(grpc), func(s *T) *setting[A] { return &s.grpc }),
		newKey("initial_delay", "The wait before the first attempt.",
			seconds(0, limit), func(s *T) *setting[time.Duration] { return &s.delay }),
		newKey("timeout", "How long one attempt may take.",
			seconds(time.Second, limit), func(s *T) *setting[time.Duration] { return &s.timeout }),
		newKey("period", "The time between attempts.",
			seconds(time.Second, limit), func(s *T) *setting[time.Duration] { return &s.period }),
		newKey("failure_threshold", "The failed attempts in a row that fail the probe.",
			integer(1, 3600), func(s *T) *setting[int32] { return &s.threshold }),
	}}
}

func probePath() valueType[template] {
	return nameText(func(_ template, sample string) error {
		if !strings.HasPrefix(sample, "/") || strings.ContainsFunc(sample, func(r rune) bool { return r <= ' ' }) {
			return errors.New("must start with / and have no spaces, such as /ready")
		}
		return nil
	})
}

func checkHeaderName(name string) error {
	if !consistsOf(name, 255, upperCase+"_-") {
		return errors.New("the name of a header must be at most 255 letters, digits, hyphens and underscores; " +
			"write Name: value")
	}
	return nil
}

func headerValue() valueType[template] {
	text := freeText()
	return valueType[template]{text.shape, func(d *decoder, f field) (template, bool) {
		if strings.ContainsAny(f.node.Value, "\r\n") {
			d.add(f.at(), "%s has a line break; write it on one line", f.name)
			return template{}, false
		}
		return text.decode(d, f)
	}}
}

func checkProbe(d *decoder, at position, scope string, s *probeSettings) {
	protocols := "http or grpc"
	if scope == startupProbe {
		protocols = "http, tcp or grpc"
	}
	switch {
	case !s.http.given && !s.tcp.given && !s.grpc.given:
		d.add(at, "%s needs one of %s, such as http: {path: /ready}", scope, protocols)
	case s.tcp.valid && scope == livenessProbe:
		d.add(s.tcp.at, "Cloud Run has no tcp liveness probe; use %s", protocols)
	case s.http.valid && (s.tcp.valid || s.grpc.valid), s.tcp.valid && s.grpc.valid:
		d.add(at, "%s takes only one of %s; remove the others", scope, protocols)
	}
	if s.period.invalid() {
		return
	}
	period, threshold := s.period.or(defaultPeriod), s.threshold.or(defaultThreshold)
	if s.timeout.or(0) > period {
		d.add(s.timeout.at, "timeout is %s, longer than the period of %s; lower it or raise period",
			formatDuration(s.timeout.value), formatDuration(period))
	}
	if scope == startupProbe && !s.threshold.invalid() && period*time.Duration(threshold) > maxStartup {
		d.add(s.threshold.positionOr(s.period.at),
			"a failure_threshold of %d with a period of %s is more than the %s that a start may take; lower one of them",
			threshold, formatDuration(period), formatDuration(maxStartup))
	}
}

// templates returns the values that may contain a URL variable.
func (s probeSettings) templates() []template {
	templates := []template{s.grpc.value.service.value}
	for _, h := range s.http.value.headers.value {
		templates = append(templates, h.value)
	}
	return templates
}

func (r *renderer) probe(probe *setting[probeSettings]) *spec.Probe {
	if !probe.given {
		return nil
	}
	s := &probe.value
	protocol, action := spec.ProbeHTTP, &s.http.value
	if s.tcp.given {
		protocol, action = spec.ProbeTCP, &s.tcp.value
	} else if s.grpc.given {
		protocol, action = spec.ProbeGRPC, &s.grpc.value
	}
	p := &spec.Probe{
		Kind:             protocol,
		Port:             action.port.value,
		Path:             r.text(action.path.value),
		GRPCService:      r.text(action.service.value),
		InitialDelay:     s.delay.value,
		Timeout:          s.timeout.value,
		Period:           s.period.value,
		FailureThreshold: s.threshold.value,
	}
	for _, h := range action.headers.value {
		p.Headers = append(p.Headers, spec.Header{Name: h.name, Value: r.text(h.value)})
	}
	return p
}
