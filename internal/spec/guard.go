package spec

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The guard's container.
const (
	GuardContainer = "previewbot-guard"
	// GuardProgram is the guard's path in the bot's image.
	GuardProgram     = "/guard"
	GuardMilliCPU    = 500
	GuardMemoryBytes = 128 << 20

	// firstGuardPort is the guard's port, unless one of the service's containers names that port.
	firstGuardPort = 28413
	// maxStartupSeconds is the longest that Cloud Run waits for a container to start.
	maxStartupSeconds = 240
)

// Guard is the gateway as a container of a service. It takes the service's requests, and passes
// them to the application on localhost.
type Guard struct {
	Image    string  `json:"image"`
	Port     int32   `json:"port"`
	Settings Gateway `json:"settings"`
}

// Container returns the guard as Cloud Run runs it.
func (g *Guard) Container() Sidecar {
	settings, _ := json.Marshal(g.Settings) // The settings hold nothing that JSON cannot encode.
	return Sidecar{
		Name: GuardContainer, Image: g.Image, Command: []string{GuardProgram},
		Env:      []EnvVar{{Name: GatewayVariable, Value: string(settings)}},
		MilliCPU: GuardMilliCPU, MemoryBytes: GuardMemoryBytes, StartupProbe: PortProbe(g.Port),
	}
}

// GuardOf reads what Container returned. A container that was changed into something else gets no
// settings, so it does not count as asking anyone to sign in.
func GuardOf(c Sidecar, port int32) *Guard {
	guard := &Guard{Image: c.Image, Port: port}
	isIntact := slices.Equal(c.Command, []string{GuardProgram}) && len(c.Args) == 0 &&
		len(c.Env) == 1 && c.Env[0].Name == GatewayVariable
	if !isIntact || json.Unmarshal([]byte(c.Env[0].Value), &guard.Settings) != nil {
		guard.Settings = Gateway{}
	}
	return guard
}

// PortProbe returns a startup probe that waits for a port to open. Every cold start waits for this
// probe, so it has the shortest period.
func PortProbe(port int32) *Probe {
	return &Probe{
		Kind: ProbeTCP, Port: port, Timeout: time.Second, Period: time.Second, FailureThreshold: maxStartupSeconds,
	}
}

// WithGuard returns the service with a guard in front of its application.
//
// Cloud Run gives PORT, a default probe and a default port for probes only to the container that
// takes requests. So the application now gets each of them from the spec.
func (s Service) WithGuard(image string, settings Gateway) Service {
	s.Port = cmp.Or(s.Port, DefaultPort)
	s.Env = append(slices.Clone(s.Env), EnvVar{Name: "PORT", Value: strconv.Itoa(int(s.Port))})
	slices.SortFunc(s.Env, func(a, b EnvVar) int { return strings.Compare(a.Name, b.Name) })
	s.StartupProbe = cmp.Or(withDefaultPort(s.StartupProbe, s.Port), PortProbe(s.Port))
	s.LivenessProbe = withDefaultPort(s.LivenessProbe, s.Port)

	// Every container starts after the guard, so that none can take the guard's port.
	s.DependsOn, s.Sidecars = afterGuard(s.DependsOn), slices.Clone(s.Sidecars)
	for i := range s.Sidecars {
		s.Sidecars[i].DependsOn = afterGuard(s.Sidecars[i].DependsOn)
	}
	settings.AppPort = s.Port
	s.Guard = &Guard{Image: image, Port: firstGuardPort, Settings: settings}
	for used := s.namedPorts(); slices.Contains(used, s.Guard.Port); {
		s.Guard.Port++
	}
	return s
}

func withDefaultPort(probe *Probe, port int32) *Probe {
	if probe == nil {
		return nil
	}
	explicit := *probe
	explicit.Port = cmp.Or(probe.Port, port)
	return &explicit
}

func afterGuard(containers []string) []string {
	return slices.Sorted(slices.Values(append(slices.Clone(containers), GuardContainer)))
}

// namedPorts returns the application's port and the port of every probe.
func (s *Service) namedPorts() []int32 {
	ports, probes := []int32{s.Port}, []*Probe{s.StartupProbe, s.LivenessProbe}
	for i := range s.Sidecars {
		probes = append(probes, s.Sidecars[i].StartupProbe, s.Sidecars[i].LivenessProbe)
	}
	for _, probe := range probes {
		if probe != nil {
			ports = append(ports, probe.Port)
		}
	}
	return ports
}

// SignsIn reports whether the service has a guard that asks visitors to sign in.
func (s *Service) SignsIn() bool {
	return s.Guard != nil && s.Guard.Settings.AppPort != 0 && !s.Guard.Settings.Public
}

// Exposure is what a service lets anyone on the internet reach. The zero value is nothing.
type Exposure struct {
	Public    bool
	OpenPaths []PathPattern
}

// Exposure returns what the service exposes once Cloud Run has taken this spec and stamp.
func (w *Wanted) Exposure() Exposure {
	switch w.Spec.Access {
	case AccessPrivate, AccessIAP:
		return Exposure{}
	case AccessReviewers:
		if !w.Stamp.Open {
			return Exposure{}
		}
		return Exposure{OpenPaths: w.Spec.Guard.Settings.OpenPaths}
	default:
		return Exposure{Public: true}
	}
}
