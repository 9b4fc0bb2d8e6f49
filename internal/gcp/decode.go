package gcp

import (
	"cmp"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/previewbot/previewbot/internal/spec"
)

// liveOf decodes a service into the form of a spec. The two can then be compared, whatever spelling or order Cloud Run
// returns.
func liveOf(ref spec.Ref, service *runpb.Service) *spec.Live {
	template := service.GetTemplate()
	live := &spec.Live{
		Wanted: spec.Wanted{
			Ref: ref, Marks: spec.MarksOfLabels(service.GetLabels()), Spec: specOf(service),
			Stamp: spec.Stamp{
				Hash: service.GetAnnotations()[annotationHash], Requested: service.GetAnnotations()[annotationRequested] != "",
				Commit: template.GetAnnotations()[annotationCommit], RevisionNonce: template.GetAnnotations()[annotationToken],
				Open: service.GetAnnotations()[annotationOpen] != "",
			},
		},
		UID:             service.GetUid(),
		Etag:            service.GetEtag(),
		Generation:      service.GetGeneration(),
		UpdatedAt:       service.GetUpdateTime().AsTime(),
		Rollout:         rolloutOf(service),
		ReadyRevision:   lastSegment(service.GetLatestReadyRevision()),
		CreatedRevision: lastSegment(service.GetLatestCreatedRevision()),
		Altered: len(template.GetContainers()) == 0 || service.GetDefaultUriDisabled() ||
			slices.ContainsFunc(service.GetTraffic(), pinned),
		OnService:  spec.Metadata{Labels: service.GetLabels(), Annotations: service.GetAnnotations()},
		OnTemplate: spec.Metadata{Labels: template.GetLabels(), Annotations: template.GetAnnotations()},
	}
	if live.Spec.SignsIn() {
		live.Altered = live.Altered || reachesOlderRevisions(service)
		if live.Spec.Access == spec.AccessPublic && live.Stamp.Open && !reachesOlderRevisions(service) {
			live.Spec.Access = spec.AccessReviewers
		}
	}
	switch live.Rollout {
	case spec.Failed:
		live.Message = failureOf(service)
		live.Cause = causeOf(live.Message)
	case spec.Deleting:
		live.UpdatedAt = service.GetDeleteTime().AsTime()
	}
	return live
}

func pinned(target *runpb.TrafficTarget) bool {
	return target.GetPercent() > 0 &&
		target.GetType() != runpb.TrafficTargetAllocationType_TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST
}

// rolloutOf uses only the terminal condition. The other conditions still describe the previous rollout while a new one
// runs. After a failure, the observed generation does not always catch up, so only success depends on it.
func rolloutOf(service *runpb.Service) spec.Rollout {
	state := service.GetTerminalCondition().GetState()
	observed := service.GetObservedGeneration() == service.GetGeneration()
	ready := service.GetLatestReadyRevision()
	newestIsReady := ready != "" && ready == service.GetLatestCreatedRevision()
	switch {
	case service.GetDeleteTime() != nil:
		return spec.Deleting
	case service.GetReconciling():
		return spec.Rolling
	case state == runpb.Condition_CONDITION_FAILED:
		return spec.Failed
	case state == runpb.Condition_CONDITION_SUCCEEDED && observed && newestIsReady:
		return spec.Serving
	default:
		return spec.Rolling
	}
}

func failureOf(service *runpb.Service) string {
	for _, condition := range append([]*runpb.Condition{service.GetTerminalCondition()}, service.GetConditions()...) {
		if condition.GetState() == runpb.Condition_CONDITION_FAILED && condition.GetMessage() != "" {
			return spec.MaskOwnSecrets(condition.GetMessage())
		}
	}
	return "Cloud Run gave no reason."
}

func specOf(service *runpb.Service) spec.Service {
	template := service.GetTemplate()
	guard, containers := splitGuard(template)
	container, sidecars := splitContainers(containers, template.GetVolumes())
	main, resources := containerSpec(container, template.GetVolumes()), container.GetResources()
	s := spec.Service{
		Image:       main.Image,
		Command:     main.Command,
		Args:        main.Args,
		Env:         main.Env,
		MilliCPU:    main.MilliCPU,
		MemoryBytes: main.MemoryBytes,
		Files:       main.Files,
		Mounts:      main.Mounts,
		DependsOn:   main.DependsOn,
		Sidecars:    sidecars,
		Guard:       guard,
		Audiences:   service.GetCustomAudiences(),
		CPUIdle:     resources == nil || resources.GetCpuIdle(),
		CPUBoost:    resources.GetStartupCpuBoost(),
		Concurrency: template.GetMaxInstanceRequestConcurrency(),
		Timeout:     template.GetTimeout().AsDuration(),
		// A minimum can be set on the service too, and costs the same there.
		MinInstances:  max(template.GetScaling().GetMinInstanceCount(), service.GetScaling().GetMinInstanceCount()),
		MaxInstances:  template.GetScaling().GetMaxInstanceCount(),
		Ingress:       keyOf(ingresses, service.GetIngress()),
		Access:        spec.AccessPrivate,
		StartupProbe:  main.StartupProbe,
		LivenessProbe: main.LivenessProbe,
		Account:       template.GetServiceAccount(),
		VPC:           vpcSpec(template.GetVpcAccess()),
	}
	switch {
	case service.GetInvokerIamDisabled() && service.GetIapEnabled():
		s.Access = "" // No spec asks for both.
	case service.GetInvokerIamDisabled():
		s.Access = spec.AccessPublic
	case service.GetIapEnabled():
		s.Access = spec.AccessIAP
	}
	if ports := container.GetPorts(); len(ports) > 0 {
		s.Port = ports[0].GetContainerPort()
	} else if guard != nil {
		s.Port = guard.Settings.AppPort
	}
	for _, volume := range template.GetVolumes() {
		s.CloudSQL = append(s.CloudSQL, volume.GetCloudSqlInstance().GetInstances()...)
		if dir := volume.GetEmptyDir(); dir != nil {
			s.Volumes = append(s.Volumes, spec.Volume{Name: volume.GetName(), SizeBytes: quantity(dir.GetSizeLimit()).Value()})
		}
	}
	slices.Sort(s.CloudSQL)
	slices.SortFunc(s.Volumes, func(a, b spec.Volume) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// splitContainers returns the application's container and the others. The application's container is the one
// with the port. Behind a guard, none has a port, and the name tells.
func splitContainers(all []*runpb.Container, volumes []*runpb.Volume) (main *runpb.Container, sidecars []spec.Sidecar) {
	at := slices.IndexFunc(all, func(c *runpb.Container) bool { return len(c.GetPorts()) > 0 })
	if at < 0 {
		at = max(0, slices.IndexFunc(all, func(c *runpb.Container) bool { return c.GetName() == spec.MainContainer }))
	}
	for i, container := range all {
		if i == at {
			main = container
		} else {
			sidecars = append(sidecars, containerSpec(container, volumes))
		}
	}
	slices.SortFunc(sidecars, func(a, b spec.Sidecar) int { return cmp.Compare(a.Name, b.Name) })
	return main, sidecars
}

// containerSpec reads what all containers have. A volume of a kind that no spec
// has counts among the mounts, so that it shows as drift.
func containerSpec(container *runpb.Container, volumes []*runpb.Volume) spec.Sidecar {
	limits := container.GetResources().GetLimits()
	c := spec.Sidecar{
		Name:          container.GetName(),
		Image:         container.GetImage(),
		Command:       container.GetCommand(),
		Args:          container.GetArgs(),
		Env:           envOf(container),
		MilliCPU:      quantity(limits["cpu"]).MilliValue(),
		MemoryBytes:   quantity(limits["memory"]).Value(),
		StartupProbe:  probeSpec(container.GetStartupProbe()),
		LivenessProbe: probeSpec(container.GetLivenessProbe()),
		DependsOn:     slices.Sorted(slices.Values(container.GetDependsOn())),
	}
	for _, mount := range container.GetVolumeMounts() {
		var volume *runpb.Volume
		if i := slices.IndexFunc(volumes, func(v *runpb.Volume) bool { return v.GetName() == mount.GetName() }); i >= 0 {
			volume = volumes[i]
		}
		secret := volume.GetSecret()
		for _, item := range secret.GetItems() {
			c.Files = append(c.Files, spec.SecretFile{
				Path:    path.Join(mount.GetMountPath(), item.GetPath()),
				Secret:  secret.GetSecret(),
				Version: item.GetVersion(),
			})
		}
		if len(secret.GetItems()) == 0 && volume.GetCloudSqlInstance() == nil {
			c.Mounts = append(c.Mounts, spec.Mount{Path: mount.GetMountPath(), Volume: mount.GetName()})
		}
	}
	slices.SortFunc(c.Files, func(a, b spec.SecretFile) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortFunc(c.Mounts, func(a, b spec.Mount) int { return cmp.Compare(a.Path, b.Path) })
	return c
}

// quantity returns zero if the text is not a valid quantity.
func quantity(text string) *resource.Quantity {
	q, _ := resource.ParseQuantity(text)
	return &q
}

func envOf(container *runpb.Container) []spec.EnvVar {
	var env []spec.EnvVar
	for _, v := range container.GetEnv() {
		secret := v.GetValueSource().GetSecretKeyRef()
		env = append(env,
			spec.EnvVar{Name: v.GetName(), Value: v.GetValue(), Secret: secret.GetSecret(), Version: secret.GetVersion()})
	}
	slices.SortFunc(env, func(a, b spec.EnvVar) int { return cmp.Compare(a.Name, b.Name) })
	return env
}

func probeSpec(probe *runpb.Probe) *spec.Probe {
	if probe == nil {
		return nil
	}
	p := &spec.Probe{
		InitialDelay:     time.Duration(probe.GetInitialDelaySeconds()) * time.Second,
		Timeout:          time.Duration(probe.GetTimeoutSeconds()) * time.Second,
		Period:           time.Duration(probe.GetPeriodSeconds()) * time.Second,
		FailureThreshold: probe.GetFailureThreshold(),
	}
	switch action := probe.GetProbeType().(type) {
	case *runpb.Probe_HttpGet:
		p.Kind, p.Port, p.Path = spec.ProbeHTTP, action.HttpGet.GetPort(), action.HttpGet.GetPath()
		for _, header := range action.HttpGet.GetHttpHeaders() {
			p.Headers = append(p.Headers, spec.Header{Name: header.GetName(), Value: header.GetValue()})
		}
		slices.SortFunc(p.Headers, func(a, b spec.Header) int { return cmp.Compare(a.Name, b.Name) })
	case *runpb.Probe_TcpSocket:
		p.Kind, p.Port = spec.ProbeTCP, action.TcpSocket.GetPort()
	case *runpb.Probe_Grpc:
		p.Kind, p.Port, p.GRPCService = spec.ProbeGRPC, action.Grpc.GetPort(), action.Grpc.GetService()
	}
	return p
}

func vpcSpec(access *runpb.VpcAccess) *spec.VPC {
	v := spec.VPC{Connector: access.GetConnector(), Egress: keyOf(egresses, access.GetEgress())}
	if interfaces := access.GetNetworkInterfaces(); len(interfaces) > 0 {
		v.Network, v.Subnet = interfaces[0].GetNetwork(), interfaces[0].GetSubnetwork()
	} else if v.Connector == "" {
		return nil
	}
	return &v
}

func keyOf[K, V comparable](table map[K]V, value V) (key K) {
	for k, v := range table {
		if v == value {
			return k
		}
	}
	return key
}
