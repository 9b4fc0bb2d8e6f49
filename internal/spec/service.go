// Package spec describes a Cloud Run service without using any SDK. It defines the settings that a
// preview wants, the marks that identify the service's owner, and the service's name. It also checks
// whether a live service still matches. Every function here is pure.
package spec

import "time"

// Service is every setting that Previewbot manages on one Cloud Run service.
// A zero field is left to the server, unless its comment says otherwise.
//
// The JSON form feeds Hash, which is stored on live services. Keep the names
// and order, and give a new field omitempty, or an upgrade redeploys every
// preview.
type Service struct {
	// Image is a full reference with its host. It names a digest by the time
	// it is deployed.
	Image   string   `json:"image"`
	Port    int32    `json:"port,omitempty"`
	Command []string `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Env is sorted by name and includes the variables that come from secrets.
	Env []EnvVar `json:"env,omitempty"`

	// MilliCPU, MemoryBytes, CPUIdle and CPUBoost are always sent.
	MilliCPU    int64 `json:"milliCPU,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
	CPUIdle     bool  `json:"cpuIdle,omitempty"`
	CPUBoost    bool  `json:"cpuBoost,omitempty"`

	Concurrency int32         `json:"concurrency,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	// MinInstances and MaxInstances are always sent.
	MinInstances int32 `json:"minInstances,omitempty"`
	MaxInstances int32 `json:"maxInstances,omitempty"`

	Ingress Ingress `json:"ingress,omitempty"`
	Access  Access  `json:"access,omitempty"`

	StartupProbe  *Probe `json:"startupProbe,omitempty"`
	LivenessProbe *Probe `json:"livenessProbe,omitempty"`

	// Account is the e-mail address of the service account to run as.
	Account string `json:"account,omitempty"`
	VPC     *VPC   `json:"vpc,omitempty"`
	// CloudSQL holds sorted connection names, PROJECT:REGION:INSTANCE.
	CloudSQL []string `json:"cloudSQL,omitempty"`

	// Files are sorted by path. Those in one folder are versions of one secret.
	Files []SecretFile `json:"files,omitempty"`
	// Volumes are sorted by name, and Mounts by path.
	Volumes []Volume `json:"volumes,omitempty"`
	Mounts  []Mount  `json:"mounts,omitempty"`
	// DependsOn holds the sorted names of the sidecars that start first. Each
	// has a startup probe.
	DependsOn []string `json:"dependsOn,omitempty"`
	// Sidecars are sorted by name.
	Sidecars []Sidecar `json:"sidecars,omitempty"`
	// Audiences are accepted in an ID token besides the service's own URL.
	Audiences []string `json:"audiences,omitempty"`
	// Guard, if set, takes the requests in place of the main container. WithGuard sets it.
	Guard *Guard `json:"guard,omitempty"`
}

// Secrets returns the secrets that the service's containers read. The result may contain duplicates.
func (s *Service) Secrets() []string {
	secrets := secretsOf(s.Env, s.Files)
	for i := range s.Sidecars {
		secrets = append(secrets, secretsOf(s.Sidecars[i].Env, s.Sidecars[i].Files)...)
	}
	return secrets
}

// Names and values that Cloud Run needs and a spec does not give.
const (
	// MainContainer names the application's container, if the service has other containers.
	MainContainer = "main"
	// DefaultPort is where a service with no Port listens.
	DefaultPort = 8080
	// CloudSQLVolume is the name of the volume of Cloud SQL's sockets, and of its
	// folder under the root.
	CloudSQLVolume = "cloudsql"
	// SecretVolumePrefix begins the name of each volume of secret files.
	SecretVolumePrefix = "secret-files-"
)

// Sidecar is a container beside the one that takes requests. Its fields have the same meaning as in
// Service. It shares the service's CPUIdle and CPUBoost.
type Sidecar struct {
	Name          string       `json:"name"`
	Image         string       `json:"image"`
	Command       []string     `json:"command,omitempty"`
	Args          []string     `json:"args,omitempty"`
	Env           []EnvVar     `json:"env,omitempty"`
	Files         []SecretFile `json:"files,omitempty"`
	MilliCPU      int64        `json:"milliCPU,omitempty"`
	MemoryBytes   int64        `json:"memoryBytes,omitempty"`
	StartupProbe  *Probe       `json:"startupProbe,omitempty"`
	LivenessProbe *Probe       `json:"livenessProbe,omitempty"`
	Mounts        []Mount      `json:"mounts,omitempty"`
	DependsOn     []string     `json:"dependsOn,omitempty"`
}

// Volume is a folder in an instance's memory.
type Volume struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
}

// Mount is where a container sees a Volume.
type Mount struct {
	Path   string `json:"path"`
	Volume string `json:"volume"`
}

// EnvVar is a literal value or, when Secret is set, a Secret Manager version.
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Secret is a bare name in the service's project, or projects/P/secrets/S.
	Secret  string `json:"secret,omitempty"`
	Version string `json:"version,omitempty"`
}

// Ingress says which networks can reach a service.
type Ingress string

// The values of `ingress`.
const (
	IngressAll          Ingress = "all"
	IngressInternal     Ingress = "internal"
	IngressLoadBalancer Ingress = "load-balancer"
)

// Access says who may call a service.
type Access string

// The values of `access`.
const (
	AccessPublic  Access = "public"
	AccessPrivate Access = "private"
	AccessIAP     Access = "iap"
	// AccessReviewers is a service that people reach after they sign in with GitHub.
	AccessReviewers Access = "reviewers"
)

// ProbeKind is the protocol of a probe.
type ProbeKind string

// The protocols of a probe.
const (
	ProbeHTTP ProbeKind = "http"
	ProbeTCP  ProbeKind = "tcp"
	ProbeGRPC ProbeKind = "grpc"
)

// Probe is a startup or liveness check. Its durations are whole seconds.
type Probe struct {
	Kind ProbeKind `json:"kind"`
	Port int32     `json:"port,omitempty"`
	// Path and Headers belong to an HTTP probe. Headers are sorted by name.
	Path    string   `json:"path,omitempty"`
	Headers []Header `json:"headers,omitempty"`
	// GRPCService is the service that a gRPC probe asks about.
	GRPCService string `json:"grpcService,omitempty"`

	InitialDelay     time.Duration `json:"initialDelay,omitempty"`
	Timeout          time.Duration `json:"timeout,omitempty"`
	Period           time.Duration `json:"period,omitempty"`
	FailureThreshold int32         `json:"failureThreshold,omitempty"`
}

// Header is one header of an HTTP probe.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Egress says which outgoing traffic goes through the VPC.
type Egress string

// The values of `vpc.egress`.
const (
	EgressPrivateRanges Egress = "private-ranges-only"
	EgressAll           Egress = "all-traffic"
)

// VPC is either a connector, or a network and subnet for direct egress.
type VPC struct {
	// Connector is the full name, projects/P/locations/L/connectors/C.
	Connector string `json:"connector,omitempty"`
	Network   string `json:"network,omitempty"`
	Subnet    string `json:"subnet,omitempty"`
	Egress    Egress `json:"egress,omitempty"`
}
