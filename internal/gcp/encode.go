package gcp

import (
	"encoding/json"
	"maps"
	"strings"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/previewbot/previewbot/internal/spec"
)

// The stamp. The commit and the token are on the template, where a change
// makes a revision and each revision keeps its own.
const (
	annotationHash      = "previewbot/hash"
	annotationRequested = "previewbot/requested"
	annotationCommit    = "previewbot/commit"
	annotationToken     = "previewbot/token"
)

const cloudSQLVolume = "cloudsql"

var (
	ingresses = map[spec.Ingress]runpb.IngressTraffic{
		spec.IngressAll:          runpb.IngressTraffic_INGRESS_TRAFFIC_ALL,
		spec.IngressInternal:     runpb.IngressTraffic_INGRESS_TRAFFIC_INTERNAL_ONLY,
		spec.IngressLoadBalancer: runpb.IngressTraffic_INGRESS_TRAFFIC_INTERNAL_LOAD_BALANCER,
	}
	egresses = map[spec.Egress]runpb.VpcAccess_VpcEgress{
		spec.EgressAll:           runpb.VpcAccess_ALL_TRAFFIC,
		spec.EgressPrivateRanges: runpb.VpcAccess_PRIVATE_RANGES_ONLY,
	}
)

// ServicesJSON returns services as Cloud Run's v2 API has them: an indented
// array, with enums by name, that is the same on every run.
func ServicesJSON(wanted []spec.Wanted) ([]byte, error) {
	services := make([]json.RawMessage, len(wanted))
	for i, want := range wanted {
		var err error
		if services[i], err = protojson.Marshal(serviceOf(want, &spec.Live{})); err != nil {
			return nil, err
		}
	}
	// protojson varies its spacing on purpose; this replaces it.
	return json.MarshalIndent(services, "", "  ")
}

// serviceOf builds a service afresh, so that a setting that is no longer wanted
// goes. Of live it takes only the etag, and labels and annotations.
func serviceOf(want spec.Wanted, live *spec.Live) *runpb.Service {
	s, stamp := want.Spec, want.Stamp
	requested := ""
	if stamp.Requested {
		requested = "true"
	}
	template := &runpb.RevisionTemplate{
		Labels:                        overlay(live.OnTemplate.Labels, nil),
		Annotations:                   overlay(live.OnTemplate.Annotations, map[string]string{annotationCommit: stamp.Commit, annotationToken: stamp.Token}),
		Scaling:                       &runpb.RevisionScaling{MinInstanceCount: s.MinInstances, MaxInstanceCount: s.MaxInstances},
		VpcAccess:                     vpcOf(s.VPC),
		Timeout:                       durationOf(s.Timeout),
		ServiceAccount:                s.Account,
		MaxInstanceRequestConcurrency: s.Concurrency,
		Containers:                    []*runpb.Container{containerOf(s)},
	}
	if len(s.CloudSQL) > 0 {
		template.Volumes = []*runpb.Volume{{
			Name:       cloudSQLVolume,
			VolumeType: &runpb.Volume_CloudSqlInstance{CloudSqlInstance: &runpb.CloudSqlInstance{Instances: s.CloudSQL}},
		}}
		template.Containers[0].VolumeMounts = []*runpb.VolumeMount{{Name: cloudSQLVolume, MountPath: "/cloudsql"}}
	}
	return &runpb.Service{
		Name:        serviceName(want.Ref),
		Etag:        live.Etag,
		Labels:      overlay(live.OnService.Labels, want.Marks.Labels()),
		Annotations: overlay(live.OnService.Annotations, map[string]string{annotationHash: stamp.Hash, annotationRequested: requested}),
		Ingress:     ingresses[s.Ingress],
		// Unlike a binding for allUsers, this needs no second write and works
		// under domain-restricted sharing.
		InvokerIamDisabled: s.Access == spec.AccessPublic,
		IapEnabled:         s.Access == spec.AccessIAP,
		Template:           template,
		Traffic:            []*runpb.TrafficTarget{{Type: runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST, Percent: 100}},
	}
}

// overlay returns theirs with ours on top, where an empty value of ours removes
// its key. Keys that Cloud Run reserves are left out, as it would refuse them.
func overlay(theirs, ours map[string]string) map[string]string {
	merged := make(map[string]string, len(theirs)+len(ours))
	maps.Copy(merged, theirs)
	maps.DeleteFunc(merged, func(key, _ string) bool {
		namespace, _, _ := strings.Cut(key, "/")
		return namespace == "run.googleapis.com" || namespace == "cloud.googleapis.com" ||
			namespace == "serving.knative.dev" || namespace == "autoscaling.knative.dev"
	})
	for key, value := range ours {
		if merged[key] = value; value == "" {
			delete(merged, key)
		}
	}
	return merged
}

func containerOf(s spec.Service) *runpb.Container {
	memory := resource.NewQuantity(s.MemoryBytes, resource.BinarySI)
	if s.MemoryBytes%(1<<20) != 0 {
		memory.Format = resource.DecimalSI
	}
	container := &runpb.Container{
		Image: s.Image, Command: s.Command, Args: s.Args,
		Resources: &runpb.ResourceRequirements{
			Limits:  map[string]string{"cpu": resource.NewMilliQuantity(s.MilliCPU, resource.DecimalSI).String(), "memory": memory.String()},
			CpuIdle: s.CPUIdle, StartupCpuBoost: s.CPUBoost,
		},
		StartupProbe: probeOf(s.StartupProbe), LivenessProbe: probeOf(s.LivenessProbe),
	}
	if s.Port != 0 {
		container.Ports = []*runpb.ContainerPort{{ContainerPort: s.Port}}
	}
	for _, v := range s.Env {
		env := &runpb.EnvVar{Name: v.Name, Values: &runpb.EnvVar_Value{Value: v.Value}}
		if v.Secret != "" {
			env.Values = &runpb.EnvVar_ValueSource{ValueSource: &runpb.EnvVarSource{
				SecretKeyRef: &runpb.SecretKeySelector{Secret: v.Secret, Version: v.Version},
			}}
		}
		container.Env = append(container.Env, env)
	}
	return container
}

func probeOf(p *spec.Probe) *runpb.Probe {
	if p == nil {
		return nil
	}
	probe := &runpb.Probe{
		InitialDelaySeconds: int32(p.InitialDelay / time.Second), TimeoutSeconds: int32(p.Timeout / time.Second),
		PeriodSeconds: int32(p.Period / time.Second), FailureThreshold: p.FailureThreshold,
	}
	switch p.Kind {
	case spec.ProbeHTTP:
		get := &runpb.HTTPGetAction{Path: p.Path, Port: p.Port}
		for _, header := range p.Headers {
			get.HttpHeaders = append(get.HttpHeaders, &runpb.HTTPHeader{Name: header.Name, Value: header.Value})
		}
		probe.ProbeType = &runpb.Probe_HttpGet{HttpGet: get}
	case spec.ProbeTCP:
		probe.ProbeType = &runpb.Probe_TcpSocket{TcpSocket: &runpb.TCPSocketAction{Port: p.Port}}
	case spec.ProbeGRPC:
		probe.ProbeType = &runpb.Probe_Grpc{Grpc: &runpb.GRPCAction{Port: p.Port, Service: p.GRPCService}}
	}
	return probe
}

func vpcOf(v *spec.VPC) *runpb.VpcAccess {
	if v == nil {
		return nil
	}
	access := &runpb.VpcAccess{Connector: v.Connector, Egress: egresses[v.Egress]}
	if v.Connector == "" {
		access.NetworkInterfaces = []*runpb.VpcAccess_NetworkInterface{{Network: v.Network, Subnetwork: v.Subnet}}
	}
	return access
}

func durationOf(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
