package gcp

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/previewbot/previewbot/internal/spec"
)

// A fixed seed makes every run alike. -rapid.seed chooses another.
func init() { _ = flag.Set("rapid.seed", "69") }

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

func drawProbe(t *rapid.T) *spec.Probe {
	p := oneOf(
		t,
		nil,
		&spec.Probe{Kind: spec.ProbeTCP},
		&spec.Probe{Kind: spec.ProbeGRPC},
		&spec.Probe{Kind: spec.ProbeGRPC, GRPCService: "shop"},
		&spec.Probe{
			Kind: spec.ProbeHTTP,
		},
		&spec.Probe{Kind: spec.ProbeHTTP, Path: "/ready", Headers: []spec.Header{{Name: "A"}, {Name: "B", Value: "b"}}},
	)
	if p != nil {
		p.Port, p.FailureThreshold = oneOf[int32](t, 0, 9000), oneOf[int32](t, 0, 5)
		p.InitialDelay, p.Timeout, p.Period = oneOf(t, 0, 4*time.Second), oneOf(
			t,
			0,
			2*time.Second,
		), oneOf(t, 0, 7*time.Second)
	}
	return p
}

func drawWanted(t *rapid.T) spec.Wanted {
	want := spec.Wanted{
		Ref:   testRef,
		Marks: spec.Owner{App: 7, Repo: 42, Number: 69}.Mark("backend"),
		Stamp: spec.Stamp{
			Hash:          "v1:00",
			Commit:        "abc",
			RevisionNonce: oneOf(t, "", "again"),
			Requested:     oneOf(t, false, true),
		},
		Spec: spec.Service{
			Image:   "gcr.io/acme/app@sha256:00",
			Port:    oneOf[int32](t, 0, 5000),
			Command: oneOf(t, nil, []string{"/app"}),
			Args:    oneOf(t, nil, []string{"b", "", "a"}),
			Env: oneOf(t, nil,
				[]spec.EnvVar{{Name: "A"}, {Name: "B", Value: "007"}, {Name: "C", Secret: "db", Version: "latest"}}),
			MilliCPU:      rapid.Int64Range(80, 8000).Draw(t, "cpu"),
			MemoryBytes:   rapid.Int64Range(128, 32768).Draw(t, "memory")*oneOf[int64](t, 1<<20, 1e6) + oneOf[int64](t, 0, 1),
			CPUIdle:       oneOf(t, false, true),
			CPUBoost:      oneOf(t, false, true),
			Concurrency:   oneOf[int32](t, 0, 1, 250),
			Timeout:       oneOf(t, 0, time.Hour),
			MinInstances:  oneOf[int32](t, 0, 1),
			MaxInstances:  oneOf[int32](t, 2, 3),
			Ingress:       oneOf(t, "", spec.IngressAll, spec.IngressInternal, spec.IngressLoadBalancer),
			Access:        oneOf(t, spec.AccessPublic, spec.AccessPrivate, spec.AccessIAP),
			StartupProbe:  drawProbe(t),
			LivenessProbe: drawProbe(t),
			Account:       oneOf(t, "", "run@acme.iam.gserviceaccount.com"),
			VPC: oneOf(t, nil, &spec.VPC{Connector: "projects/p/locations/l/connectors/c", Egress: spec.EgressAll},
				&spec.VPC{Network: "n", Subnet: "s", Egress: spec.EgressPrivateRanges}, &spec.VPC{Subnet: "s"}),
			CloudSQL:  oneOf(t, nil, []string{"p:l:a", "p:l:b"}),
			Files:     drawFiles(t),
			Audiences: oneOf(t, nil, []string{"https://gateway.test"}),
		},
	}
	s := &want.Spec
	if oneOf(t, false, true) {
		s.Volumes, s.Mounts = []spec.Volume{
			{Name: "a"},
			{Name: "b", SizeBytes: 64 << 20},
		}, []spec.Mount{
			{Path: "/a", Volume: "b"},
			{Path: "/b", Volume: "a"},
		}
	}
	for _, name := range oneOf(t, nil, []string{"cache"}, []string{"cache", "db"}) {
		s.Sidecars = append(s.Sidecars, spec.Sidecar{
			Name:          name,
			Image:         name + ":1",
			Command:       s.Args,
			Args:          s.Command,
			Env:           s.Env,
			Files:         drawFiles(t),
			MilliCPU:      500,
			MemoryBytes:   256 << 20,
			StartupProbe:  drawProbe(t),
			LivenessProbe: drawProbe(t),
			Mounts:        oneOf(t, nil, s.Mounts),
			DependsOn:     slices.Clone(s.DependsOn),
		})
		s.Port, s.DependsOn = 5000, append(s.DependsOn, name)
	}
	return want
}

func drawFiles(t *rapid.T) []spec.SecretFile {
	return oneOf(t, nil, []spec.SecretFile{
		{
			Path:    "/keys/a",
			Secret:  "key",
			Version: "1",
		},
		{Path: "/keys/m/a", Secret: "projects/p/secrets/tls", Version: "latest"},
		{Path: "/keys/z", Secret: "key", Version: "2"},
	})
}

func TestSidecarsAndFilesAreWrittenAsCloudRunRequires(t *testing.T) {
	service := serviceOf(spec.Wanted{Spec: spec.Service{
		Access:   spec.AccessReviewers,
		CloudSQL: []string{"p:l:a"},
		Files: []spec.SecretFile{
			{Path: "/keys/new", Secret: "key", Version: "2"},
			{Path: "/keys/old", Secret: "key", Version: "1"},
		},
		Sidecars: []spec.Sidecar{{Name: "db", Files: []spec.SecretFile{{Path: "/keys/tls", Secret: "tls", Version: "1"}}}},
	}}, &spec.Live{})
	var got []string
	for _, c := range service.Template.Containers {
		for _, port := range c.Ports {
			got = append(got, fmt.Sprint(c.Name, " listens on ", port.ContainerPort))
		}
		for _, mount := range c.VolumeMounts {
			got = append(got, c.Name+" has "+mount.Name+" at "+mount.MountPath)
		}
	}
	want := []string{
		"main listens on 8080",
		"main has secret-files-0 at /keys",
		"main has cloudsql at /cloudsql",
		"db has secret-files-1 at /keys",
		"db has cloudsql at /cloudsql",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if service.InvokerIamDisabled || service.IapEnabled {
		t.Errorf("a reviewers service is not private: %v", service)
	}
}

func TestAContainerOrVolumeAddedByHandIsDrift(t *testing.T) {
	want := spec.Wanted{Spec: spec.Service{Image: "app", Access: spec.AccessPrivate}}
	for setting, edit := range map[string]func(*runpb.RevisionTemplate){
		"sidecars": func(r *runpb.RevisionTemplate) { r.Containers = append(r.Containers, &runpb.Container{Image: "other"}) },
		"mounts": func(r *runpb.RevisionTemplate) {
			r.Volumes = []*runpb.Volume{{Name: "v", VolumeType: &runpb.Volume_Gcs{Gcs: &runpb.GCSVolumeSource{Bucket: "b"}}}}
			r.Containers[0].VolumeMounts = []*runpb.VolumeMount{{Name: "v", MountPath: "/v"}}
		},
	} {
		service := serviceOf(want, &spec.Live{})
		serveWithDefaults(service)
		edit(service.Template)
		if got := spec.Drift(want.Spec, liveOf(testRef, service)); got != setting {
			t.Errorf("Drift = %q, want %q", got, setting)
		}
	}
}

func TestASidecarWithoutTheCloudSQLSocketIsNoDrift(t *testing.T) {
	want := spec.Wanted{Spec: spec.Service{
		Image: "app", Access: spec.AccessPrivate, CloudSQL: []string{"p:l:a"}, Port: 8080,
		Sidecars: []spec.Sidecar{{Name: "worker", Image: "app"}},
	}}
	service := serviceOf(want, &spec.Live{})
	service.Template.Containers[1].VolumeMounts = nil
	serveWithDefaults(service)
	if got := spec.Drift(want.Spec, liveOf(testRef, service)); got != "" {
		t.Errorf("Drift = %q, want none", got)
	}
}

// serveWithDefaults fills in and reorders whatever Cloud Run may.
func serveWithDefaults(service *runpb.Service) {
	template := service.Template
	container := template.Containers[0]
	service.LatestReadyRevision, service.Scaling = "r1", &runpb.ServiceScaling{MaxInstanceCount: 100}
	service.Ingress = cmp.Or(service.Ingress, runpb.IngressTraffic_INGRESS_TRAFFIC_ALL)
	template.Timeout = cmp.Or(template.Timeout, durationpb.New(300*time.Second))
	template.ServiceAccount = cmp.Or(template.ServiceAccount, "1-compute@developer.gserviceaccount.com")
	template.MaxInstanceRequestConcurrency = cmp.Or(template.MaxInstanceRequestConcurrency, 80)
	if vpc := template.VpcAccess; vpc != nil {
		vpc.Egress = cmp.Or(vpc.Egress, runpb.VpcAccess_PRIVATE_RANGES_ONLY)
	}
	container.Ports = append(container.Ports, &runpb.ContainerPort{Name: "http1", ContainerPort: 8080})[:1]
	slices.Reverse(template.Containers)
	slices.Reverse(template.Volumes)
	slices.Reverse(container.VolumeMounts)
	slices.Reverse(container.Env)
	for _, v := range container.Env {
		if v.GetValue() == "" && v.GetValueSource() == nil {
			v.Values = nil
		}
	}
	container.StartupProbe = cmp.Or(container.StartupProbe, &runpb.Probe{
		TimeoutSeconds:   240,
		PeriodSeconds:    240,
		FailureThreshold: 1,
		ProbeType:        &runpb.Probe_TcpSocket{TcpSocket: &runpb.TCPSocketAction{}},
	})
	for _, p := range []*runpb.Probe{container.StartupProbe, container.LivenessProbe} {
		if p == nil {
			continue
		}
		p.TimeoutSeconds, p.PeriodSeconds, p.FailureThreshold = cmp.Or(p.TimeoutSeconds, 1), cmp.Or(
			p.PeriodSeconds,
			10,
		), cmp.Or(p.FailureThreshold, 3)
		switch get, tcp, grpc := p.GetHttpGet(), p.GetTcpSocket(), p.GetGrpc(); {
		case get != nil:
			get.Path, get.Port = cmp.Or(get.Path, "/"), cmp.Or(get.Port, 8080)
			slices.Reverse(get.HttpHeaders)
		case tcp != nil:
			tcp.Port = cmp.Or(tcp.Port, 8080)
		default:
			grpc.Port = cmp.Or(grpc.Port, 8080)
		}
	}
}

func TestASpecIsReadBackAndDefaultsAreNoDrift(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawWanted(t)
		service := proto.CloneOf(serviceOf(want, &spec.Live{}))
		if diff := gocmp.Diff(want, liveOf(testRef, service).Wanted, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("(-written +read):\n%s", diff)
		}
		serveWithDefaults(service)
		if drift := spec.Drift(want.Spec, liveOf(testRef, service)); drift != "" {
			t.Fatalf("drift in %s of %v", drift, service)
		}
	})
}

func TestAnUpdateKeepsNothingOfTheLastSpec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		last, want := proto.CloneOf(serviceOf(drawWanted(t), &spec.Live{})), drawWanted(t)
		serveWithDefaults(last)
		last.Template.Revision = "named-by-another-tool"
		if got, fresh := serviceOf(want, liveOf(testRef, last)), serviceOf(want, &spec.Live{}); !proto.Equal(got, fresh) {
			t.Fatalf("the update is\n%v\nand a create\n%v", got, fresh)
		}
	})
}

// Live services carry the stamp under these keys.
func TestAnUpdateCarriesTheEtagTheStampAndOthersMetadata(t *testing.T) {
	theirs := map[string]string{
		"team":                            "shop",
		"run.googleapis.com/operation-id": "1",
		"serving.knative.dev/creator":     "ada",
	}
	metadata := spec.Metadata{Labels: theirs, Annotations: theirs}
	got := serviceOf(spec.Wanted{Stamp: spec.Stamp{Hash: "h", Commit: "c", RevisionNonce: "t", Requested: true}},
		&spec.Live{Etag: `"e"`, OnService: metadata, OnTemplate: metadata})
	if got.Etag != `"e"` || got.Labels["team"] != "shop" ||
		!maps.Equal(got.Template.Labels, map[string]string{"team": "shop"}) ||
		!maps.Equal(got.Annotations, map[string]string{
			"team": "shop", "previewbot/hash": "h", "previewbot/requested": "true",
		}) ||
		!maps.Equal(got.Template.Annotations, map[string]string{
			"team": "shop", "previewbot/commit": "c", "previewbot/token": "t",
		}) {
		t.Errorf("got %v", got)
	}
}
