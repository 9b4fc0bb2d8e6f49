// Package spec describes a Cloud Run service without any SDK: what a preview
// wants, the marks that say whose it is, its name, and whether a live service
// still matches. Everything here is pure.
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
