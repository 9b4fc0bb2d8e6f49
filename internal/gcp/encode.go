package gcp

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/previewbot/previewbot/internal/spec"
)

// These annotations hold the stamp. The commit and the nonce are on the template. So a change to either makes a new
// revision, and each revision keeps its own values.
const (
	annotationHash      = "previewbot/hash"
	annotationRequested = "previewbot/requested"
	annotationOpen      = "previewbot/open"
	annotationCommit    = "previewbot/commit"
	annotationToken     = "previewbot/token"
)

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

// serviceOf builds a service from scratch, so that settings that are no longer wanted disappear. It takes only the
// etag, the labels and the annotations from live.
func serviceOf(want spec.Wanted, live *spec.Live) *runpb.Service {
	s, stamp := want.Spec, want.Stamp
	template := &runpb.RevisionTemplate{
		Labels: overlay(live.OnTemplate.Labels, nil),
		Annotations: overlay(live.OnTemplate.Annotations,
			map[string]string{annotationCommit: stamp.Commit, annotationToken: stamp.RevisionNonce}),
		Scaling: &runpb.RevisionScaling{
			MinInstanceCount: s.MinInstances,
			MaxInstanceCount: s.MaxInstances,
		},
		VpcAccess:                     vpcOf(s.VPC),
		Timeout:                       durationOf(s.Timeout),
		ServiceAccount:                s.Account,
		MaxInstanceRequestConcurrency: s.Concurrency,
	}
	template.Containers, template.Volumes = containersOf(&s)
	return &runpb.Service{
		Name:   serviceName(want.Ref),
		Etag:   live.Etag,
		Labels: overlay(live.OnService.Labels, want.Marks.Labels()),
		Annotations: overlay(live.OnService.Annotations, map[string]string{
			annotationHash: stamp.Hash, annotationRequested: flagValue(stamp.Requested), annotationOpen: flagValue(stamp.Open),
		}),
		Ingress: ingresses[s.Ingress],
		// Unlike a binding for allUsers, this needs no second write and works
		// under domain-restricted sharing.
		InvokerIamDisabled: s.Access == spec.AccessPublic || stamp.Open,
		IapEnabled:         s.Access == spec.AccessIAP,
		CustomAudiences:    s.Audiences,
		Template:           template,
		Traffic: []*runpb.TrafficTarget{
			{Type: runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST, Percent: 100},
		},
	}
}

// flagValue returns the value of an annotation that is either set or absent.
func flagValue(set bool) string {
	if set {
		return "true"
	}
	return ""
}

// overlay merges ours into theirs. An empty value in ours removes the key. Keys that Cloud Run reserves are left out,
// because Cloud Run would refuse them.
func overlay(theirs, ours map[string]string) map[string]string {
	merged := make(map[string]string, len(theirs)+len(ours))
	maps.Copy(merged, theirs)
	maps.DeleteFunc(merged, func(key, _ string) bool {
		namespace, _, _ := strings.Cut(key, "/")
		reserved := []string{"run.googleapis.com", "cloud.googleapis.com", "serving.knative.dev", "autoscaling.knative.dev"}
		return slices.Contains(reserved, namespace)
	})
	for key, value := range ours {
		if merged[key] = value; value == "" {
			delete(merged, key)
		}
	}
	return merged
}

// containersOf puts the application's container first, and the guard last.
func containersOf(s *spec.Service) (containers []*runpb.Container, volumes []*runpb.Volume) {
	main, port := spec.Sidecar{
		Image:         s.Image,
		Command:       s.Command,
		Args:          s.Args,
		Env:           s.Env,
		Files:         s.Files,
		MilliCPU:      s.MilliCPU,
		MemoryBytes:   s.MemoryBytes,
		StartupProbe:  s.StartupProbe,
		LivenessProbe: s.LivenessProbe,
		Mounts:        s.Mounts,
		DependsOn:     s.DependsOn,
	}, s.Port
	all, ingress := append([]spec.Sidecar{main}, s.Sidecars...), 0
	if s.Guard != nil {
		all, ingress, port = append(all, s.Guard.Container()), len(all), s.Guard.Port
	}
	if len(all) > 1 {
		// Among several containers, only the port tells which takes requests.
		all[0].Name, port = spec.MainContainer, cmp.Or(port, spec.DefaultPort)
	}
	for _, c := range all {
		container := &runpb.Container{
			Name:      c.Name,
			Image:     c.Image,
			Command:   c.Command,
			Args:      c.Args,
			Env:       envVarsOf(c.Env),
			DependsOn: c.DependsOn,
			Resources: &runpb.ResourceRequirements{
				Limits:          limitsOf(c.MilliCPU, c.MemoryBytes),
				CpuIdle:         s.CPUIdle,
				StartupCpuBoost: s.CPUBoost,
			},
			StartupProbe:  probeOf(c.StartupProbe),
			LivenessProbe: probeOf(c.LivenessProbe),
		}
		for _, mount := range c.Mounts {
			container.VolumeMounts = append(container.VolumeMounts,
				&runpb.VolumeMount{Name: mount.Volume, MountPath: mount.Path})
		}
		containers, volumes = append(containers, container), mountFiles(volumes, container, c.Files)
	}
	if port != 0 {
		containers[ingress].Ports = []*runpb.ContainerPort{{ContainerPort: port}}
	}
	for _, v := range s.Volumes {
		dir := &runpb.EmptyDirVolumeSource{Medium: runpb.EmptyDirVolumeSource_MEMORY}
		if v.SizeBytes != 0 {
			dir.SizeLimit = sizeOf(v.SizeBytes)
		}
		volumes = append(volumes, &runpb.Volume{Name: v.Name, VolumeType: &runpb.Volume_EmptyDir{EmptyDir: dir}})
	}
	return containers, mountCloudSQL(volumes, containers[:1+len(s.Sidecars)], s.CloudSQL)
}

// mountFiles mounts one volume for each folder of files, and appends those to volumes.
func mountFiles(volumes []*runpb.Volume, container *runpb.Container, files []spec.SecretFile) []*runpb.Volume {
	folders := map[string]*runpb.SecretVolumeSource{}
	for _, file := range files {
		folder := path.Dir(file.Path)
		source := folders[folder]
		if source == nil {
			source = &runpb.SecretVolumeSource{Secret: file.Secret}
			folders[folder] = source
			name := spec.SecretVolumePrefix + strconv.Itoa(len(volumes))
			volumes = append(volumes, &runpb.Volume{Name: name, VolumeType: &runpb.Volume_Secret{Secret: source}})
			container.VolumeMounts = append(container.VolumeMounts, &runpb.VolumeMount{Name: name, MountPath: folder})
		}
		source.Items = append(source.Items, &runpb.VersionToPath{Path: path.Base(file.Path), Version: file.Version})
	}
	return volumes
}

// mountCloudSQL mounts the sockets of instances, if any, and appends their volume to volumes. A sidecar may use the
// database too. Which containers have the mount is not compared, so it is never drift.
func mountCloudSQL(volumes []*runpb.Volume, containers []*runpb.Container, instances []string) []*runpb.Volume {
	if len(instances) == 0 {
		return volumes
	}
	for _, container := range containers {
		container.VolumeMounts = append(container.VolumeMounts,
			&runpb.VolumeMount{Name: spec.CloudSQLVolume, MountPath: "/" + spec.CloudSQLVolume})
	}
	return append(volumes, &runpb.Volume{
		Name:       spec.CloudSQLVolume,
		VolumeType: &runpb.Volume_CloudSqlInstance{CloudSqlInstance: &runpb.CloudSqlInstance{Instances: instances}},
	})
}

func limitsOf(milliCPU, memoryBytes int64) map[string]string {
	return map[string]string{
		"cpu":    resource.NewMilliQuantity(milliCPU, resource.DecimalSI).String(),
		"memory": sizeOf(memoryBytes),
	}
}

func sizeOf(bytes int64) string {
	if bytes%(1<<20) != 0 {
		return resource.NewQuantity(bytes, resource.DecimalSI).String()
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}

func envVarsOf(vars []spec.EnvVar) (all []*runpb.EnvVar) {
	for _, v := range vars {
		env := &runpb.EnvVar{Name: v.Name, Values: &runpb.EnvVar_Value{Value: v.Value}}
		if v.Secret != "" {
			env.Values = &runpb.EnvVar_ValueSource{ValueSource: &runpb.EnvVarSource{
				SecretKeyRef: &runpb.SecretKeySelector{Secret: v.Secret, Version: v.Version},
			}}
		}
		all = append(all, env)
	}
	return all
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
