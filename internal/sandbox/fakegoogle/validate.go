package fakegoogle

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

var (
	idPattern     = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,47}[a-z0-9])?$`)
	labelKey      = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}$`)
	labelValue    = regexp.MustCompile(`^[-_a-z0-9]{0,63}$`)
	annotationKey = regexp.MustCompile(`^([a-z0-9][-.a-z0-9]*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$`)
	reservedKey   = regexp.MustCompile(`^((run|cloud)\.googleapis\.com|(serving|autoscaling)\.knative\.dev)/`)
	reservedEnv   = regexp.MustCompile(`^(PORT|K_SERVICE|K_REVISION|K_CONFIGURATION|X_GOOGLE_.*)$`)
	registryHost  = regexp.MustCompile(
		`^(([a-z]+\.)?gcr\.io|([-a-z0-9]+-)?docker\.pkg\.dev|index\.docker\.io|ghcr\.io)$`)
	connectorName   = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/connectors/[^/]+$`)
	quantityPattern = regexp.MustCompile(`^([0-9.]+)(m|k|M|G|Ki|Mi|Gi)?$`)
)

func validateID(id string) error {
	if !idPattern.MatchString(id) {
		return invalid("service_id: only lowercase, digits, and hyphens; must begin with letter, " +
			"and cannot end with hyphen; must be less than 50 characters.")
	}
	return nil
}

// validate returns the first error for which Cloud Run would reject the request immediately.
func (s *Server) validate(svc *runpb.Service) error {
	t := svc.GetTemplate()
	switch {
	case len(t.GetContainers()) == 0:
		return invalid("Revision template should contain exactly one container with an exposed port.")
	case s.noActAs[t.GetServiceAccount()], s.accountUnusable(t.GetServiceAccount(), s.switches.Accounts.ActAsDelay):
		return status.Errorf(codes.PermissionDenied,
			"Permission 'iam.serviceaccounts.actAs' denied on service account %s (or it may not exist).", t.GetServiceAccount())
	case svc.GetInvokerIamDisabled() && s.switches.RequireInvokerIAM:
		return status.Error(codes.FailedPrecondition,
			"Operation denied by org policy: constraints/run.managed.requireInvokerIam")
	case len(svc.GetDescription()) > 512:
		return invalid("service.description: must be at most 512 characters.")
	}
	c := ingressOf(t.GetContainers())
	return cmp.Or(
		validateMetadata(svc.GetLabels(), svc.GetAnnotations()),
		validateMetadata(t.GetLabels(), t.GetAnnotations()),
		validateTemplate(t),
		validateSidecars(t),
		validateResources(t, c),
		validateProbe("liveness_probe", c.GetLivenessProbe(), 3600),
	)
}

func validateMetadata(labels, annotations map[string]string) error {
	if len(labels) > 64 {
		return invalid("metadata.labels: at most 64 labels are allowed.")
	}
	for key, value := range labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) {
			return invalid("metadata.labels: %q=%q does not conform to the label requirements.", key, value)
		}
	}
	for key := range annotations {
		if !annotationKey.MatchString(key) || reservedKey.MatchString(key) {
			return invalid("metadata.annotations: %q is invalid or reserved.", key)
		}
	}
	return nil
}

func validateTemplate(t *runpb.RevisionTemplate) error {
	scaling, vpc := t.GetScaling(), t.GetVpcAccess()
	switch {
	case t.GetTimeout().AsDuration() > time.Hour:
		return invalid("template.timeout: must be at most 3600 seconds.")
	case t.GetMaxInstanceRequestConcurrency() > 1000:
		return invalid("template.max_instance_request_concurrency: must be at most 1000.")
	case scaling.GetMaxInstanceCount() > 0 && scaling.GetMinInstanceCount() > scaling.GetMaxInstanceCount():
		return invalid("template.scaling: min_instance_count must not exceed max_instance_count.")
	case vpc != nil && (vpc.GetConnector() == "") == (len(vpc.GetNetworkInterfaces()) == 0):
		return invalid("template.vpc_access: exactly one of connector and network_interfaces must be set.")
	case vpc.GetConnector() != "" && !connectorName.MatchString(vpc.GetConnector()):
		return invalid("template.vpc_access.connector: must be " +
			"projects/{project}/locations/{location}/connectors/{connector}.")
	}
	return nil
}

// validateContainer checks one container. PORT is reserved only in the container that gets the requests.
func validateContainer(c *runpb.Container, isIngress bool) error {
	ref, err := name.ParseReference(c.GetImage())
	if err != nil || !registryHost.MatchString(ref.Context().RegistryStr()) {
		return invalid("Expected an image path like [host/]repo-path[:tag and/or @digest], where host is one of "+
			"[region.]gcr.io, [region-]docker.pkg.dev or docker.io but obtained %s.", c.GetImage())
	}
	if len(c.GetEnv()) > 1000 || len(c.GetArgs()) > 1000 {
		return invalid("spec.template.spec.containers[0]: at most 1000 variables and 1000 arguments are allowed.")
	}
	for _, v := range c.GetEnv() {
		if reservedEnv.MatchString(v.GetName()) && (isIngress || v.GetName() != "PORT") {
			return invalid("spec.template.spec.containers[0].env: The following reserved env names were provided: %s. "+
				"These values are automatically set by the system.", v.GetName())
		}
		if len(v.GetValue()) > 32768 {
			return invalid("spec.template.spec.containers[0].env: the value of %s exceeds 32768 bytes.", v.GetName())
		}
	}
	for i, port := range c.GetPorts() {
		inRange := port.GetContainerPort() >= 0 && port.GetContainerPort() <= 65535
		knownProtocol := slices.Contains([]string{"", "http1", "h2c"}, port.GetName())
		if i > 0 || !inRange || !knownProtocol {
			return invalid("spec.template.spec.containers[0].ports: expected one port from 1 to 65535, named http1 or h2c.")
		}
	}
	if c.GetLivenessProbe().GetTcpSocket() != nil {
		return invalid("spec.template.spec.containers[0].liveness_probe: TCP is not supported.")
	}
	return nil
}

func validateMounts(t *runpb.RevisionTemplate, c *runpb.Container) error {
	paths := map[string]bool{}
	for _, mount := range c.GetVolumeMounts() {
		if paths[mount.GetMountPath()] {
			return invalid("spec.template.spec.containers[0].volume_mounts: two volumes are mounted at %q.",
				mount.GetMountPath())
		}
		paths[mount.GetMountPath()] = true
		i := slices.IndexFunc(t.GetVolumes(), func(v *runpb.Volume) bool { return v.GetName() == mount.GetName() })
		if i < 0 {
			return invalid("spec.template.spec.containers[0].volume_mounts: no volume is named %q.", mount.GetName())
		}
		isCloudSQLMount := mount.GetName() == "cloudsql" && cmp.Or(mount.GetMountPath(), "/cloudsql") == "/cloudsql"
		if t.GetVolumes()[i].GetCloudSqlInstance() != nil && !isCloudSQLMount {
			return invalid("spec.template.spec.volumes: a Cloud SQL volume must be named cloudsql and mounted at /cloudsql.")
		}
	}
	return nil
}

func validateResources(t *runpb.RevisionTemplate, c *runpb.Container) error {
	cpuText, memoryText := limits(c)
	cpu, cpuOK := quantity(cpuText)
	memory, memoryOK := quantity(memoryText)
	unsupportedCPU := cpu < 0.08 || cpu > 1 && !slices.Contains([]float64{2, 4, 6, 8}, cpu)
	if !cpuOK || !memoryOK || unsupportedCPU {
		return invalid("spec.template.spec.containers[0].resources.limits: Invalid value specified: cpu %s, memory %s.",
			cpuText, memoryText)
	}
	for _, other := range t.GetContainers() {
		if cpuText, memoryText := limits(other); other != c {
			moreCPU, _ := quantity(cpuText)
			moreMemory, _ := quantity(memoryText)
			cpu, memory = cpu+moreCPU, memory+moreMemory
		}
	}
	alwaysOn := c.GetResources() != nil && !c.GetResources().GetCpuIdle()
	least, most := memoryRange(cpu)
	low, _ := quantity(least)
	high, _ := quantity(most)
	switch {
	case memory < low || memory > high:
		return invalid("For %.1f CPU, memory must be between %s and %s inclusive.", cpu, least, most)
	case alwaysOn && memory < 512*mebibyte:
		return invalid("Total memory < 512 Mi is not supported with cpu always allocated (unthrottled).")
	case alwaysOn && cpu < 1:
		return invalid("Total cpu < 1 is not supported with cpu always allocated (unthrottled).")
	case cpu < 1 && t.GetMaxInstanceRequestConcurrency() > 1:
		return invalid("Total cpu < 1 is not supported with concurrency > 1.")
	}
	return nil
}

func memoryRange(cpu float64) (least, most string) {
	switch {
	case cpu < 0.5:
		return "128Mi", "512Mi"
	case cpu < 1:
		return "128Mi", "1Gi"
	case cpu < 4:
		return "128Mi", strconv.Itoa(4*int(cpu)) + "Gi"
	case cpu < 6:
		return "2Gi", "16Gi"
	default:
		return "4Gi", strconv.Itoa(4*int(cpu)) + "Gi"
	}
}

func validateProbe(field string, p *runpb.Probe, ceiling int32) error {
	field = "spec.template.spec.containers[0]." + field
	period := cmp.Or(p.GetPeriodSeconds(), 10)
	switch path := p.GetHttpGet().GetPath(); {
	case p == nil:
		return nil
	case p.GetProbeType() == nil:
		return invalid("%s: exactly one of http_get, tcp_socket and grpc must be set.", field)
	case period > ceiling || p.GetInitialDelaySeconds() > ceiling:
		return invalid("%s: period_seconds and initial_delay_seconds must be at most %d.", field, ceiling)
	case p.GetTimeoutSeconds() > period:
		return invalid("%s: timeout_seconds must not exceed period_seconds.", field)
	case path != "" && !strings.HasPrefix(path, "/"):
		return invalid("%s: the path must start with a slash.", field)
	}
	return nil
}

// quantity reads an amount of CPUs or bytes in Kubernetes' notation.
func quantity(text string) (float64, bool) {
	parts := quantityPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(parts[1], 64)
	thousandths := map[string]float64{
		"m": 1, "": 1e3, "k": 1e6, "M": 1e9, "G": 1e12, "Ki": 1024e3, "Mi": mebibyte * 1e3, "Gi": gibibyte * 1e3,
	}
	return n * thousandths[parts[2]] / 1e3, err == nil
}
