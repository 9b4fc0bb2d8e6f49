package fakegoogle

import (
	"cmp"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/genproto/googleapis/api"
	"google.golang.org/protobuf/types/known/durationpb"
)

// fillDefaults sets Cloud Run's defaults on a valid service. It does not normalise CPU and memory quantities.
func (s *Server) fillDefaults(svc *runpb.Service) {
	svc.LaunchStage = api.LaunchStage_GA
	svc.Ingress = cmp.Or(svc.GetIngress(), runpb.IngressTraffic_INGRESS_TRAFFIC_ALL)
	svc.Scaling = cmp.Or(svc.GetScaling(), &runpb.ServiceScaling{MaxInstanceCount: 100})
	svc.SshEnabled = new(svc.GetSshEnabled())
	if len(svc.GetTraffic()) == 0 {
		svc.Traffic = []*runpb.TrafficTarget{
			{Type: runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST, Percent: 100},
		}
	}

	t := svc.GetTemplate()
	c := ingressOf(t.GetContainers())
	s.fillContainer(c)
	for _, other := range t.GetContainers() {
		if other != c {
			fillSidecar(other)
		}
	}
	t.Timeout = cmp.Or(t.GetTimeout(), durationpb.New(300*time.Second))
	t.ServiceAccount = cmp.Or(t.GetServiceAccount(), s.project.Number+"-compute@developer.gserviceaccount.com")
	if t.GetMaxInstanceRequestConcurrency() == 0 {
		t.MaxInstanceRequestConcurrency = 80
		if cpu, _ := quantity(c.GetResources().GetLimits()["cpu"]); cpu < 1 {
			t.MaxInstanceRequestConcurrency = 1
		}
	}
}

func (s *Server) fillContainer(c *runpb.Container) {
	if len(c.GetPorts()) == 0 {
		c.Ports = []*runpb.ContainerPort{{}}
	}
	port := c.GetPorts()[0]
	port.Name, port.ContainerPort = cmp.Or(port.GetName(), "http1"), cmp.Or(port.GetContainerPort(), 8080)

	c.Resources = cmp.Or(c.GetResources(), &runpb.ResourceRequirements{CpuIdle: true})
	cpu, memory := limits(c)
	c.Resources.Limits = map[string]string{"cpu": cpu, "memory": memory}

	c.StartupProbe = cmp.Or(c.GetStartupProbe(), &runpb.Probe{
		TimeoutSeconds: 240, PeriodSeconds: 240, FailureThreshold: 1,
		ProbeType: &runpb.Probe_TcpSocket{TcpSocket: &runpb.TCPSocketAction{}},
	})
	fillProbe(c.GetStartupProbe(), port.GetContainerPort())
	if p := c.GetLivenessProbe(); p != nil {
		fillProbe(p, port.GetContainerPort())
	}

	for _, v := range c.GetEnv() {
		if s.switches.DropEmptyEnvValues && v.GetValue() == "" && v.GetValueSource() == nil {
			v.Values = nil
		}
	}
}

// limits returns a container's CPU and memory, or their defaults.
func limits(c *runpb.Container) (cpu, memory string) {
	given := c.GetResources().GetLimits()
	return cmp.Or(given["cpu"], "1000m"), cmp.Or(given["memory"], "512Mi")
}

func fillProbe(p *runpb.Probe, port int32) {
	p.TimeoutSeconds = cmp.Or(p.GetTimeoutSeconds(), 1)
	p.PeriodSeconds = cmp.Or(p.GetPeriodSeconds(), 10)
	p.FailureThreshold = cmp.Or(p.GetFailureThreshold(), 3)
	if get := p.GetHttpGet(); get != nil {
		get.Path, get.Port = cmp.Or(get.GetPath(), "/"), cmp.Or(get.GetPort(), port)
	}
	if tcp := p.GetTcpSocket(); tcp != nil {
		tcp.Port = cmp.Or(tcp.GetPort(), port)
	}
	if grpc := p.GetGrpc(); grpc != nil {
		grpc.Port = cmp.Or(grpc.GetPort(), port)
	}
}
