package scaffold

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// resourceIDs holds the spec.resourceID of a file's objects, by kind and name.
type resourceIDs map[[2]string]string

// v2 reads a service of the v2 API. A RunService's spec is one too, but with
// references where the API has names.
type v2 struct {
	*service
	project, region string
	ids             resourceIDs
}

func readLive(ref spec.Ref, data []byte) ([]*service, []Note, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, nil, err
	}
	budget := math.MaxInt // JSON has no aliases.
	root, s := newField(nil, "", value, &budget), &service{name: ref.Name}
	resources := v2{service: s}.read(root)
	// The API leaves false out.
	s.cpuAlways = resources != nil && !resources.at("cpuIdle").isTrue()
	s.compareSidecars()
	root.skip("name", "uid", "generation", "createTime", "updateTime", "deleteTime", "expireTime", "creator", "lastModifier", "urls", "uri", "etag",
		"observedGeneration", "terminalCondition", "conditions", "latestReadyRevision", "latestCreatedRevision", "trafficStatuses",
		"satisfiesPzs", "threatDetectionEnabled", "reconciling")
	s.noteUnread(root)
	return []*service{s}, nil, s.err
}

func (s *service) readRunService(object *field, ids resourceIDs) {
	root := object.at("spec")
	s.name = cmp.Or(root.at("resourceID").text(), s.name)
	project := cmp.Or(root.at("projectRef", "external").text(), root.at("projectRef", "name").text(),
		object.at("metadata", "annotations", "cnrm.cloud.google.com/project-id").text())
	root.skip("projectRef")
	resources := v2{s, strings.TrimPrefix(project, "projects/"), root.at("location").text(), ids}.read(root)
	idle := resources.at("cpuIdle")
	s.cpuAlways = !idle.isTrue() && idle.isFalse()
	s.compareSidecars()
	if resources != nil && idle == nil {
		s.check("cpu_idle", "the source sets resources without cpuIdle, which Cloud Run takes as CPU always on; the preview has CPU only during requests unless you add cpu_idle: false")
	}
}

// compareSidecars notes where a sidecar's CPU differs from the service's in what
// preview.yaml sets for a whole instance.
func (s *service) compareSidecars() {
	for _, c := range s.sidecars {
		resources := c.source.at("resources")
		if resources != nil && resources.at("cpuIdle").flag() == s.cpuAlways {
			s.dropped(resources.path()+".cpuIdle", fmt.Sprintf("a sidecar has the service's cpu_idle, which is %t", !s.cpuAlways))
		}
		if resources.at("startupCpuBoost").flag() && !s.cpuBoost {
			s.dropped(resources.path()+".startupCpuBoost", "a sidecar has the service's cpu_boost, which is false")
		}
	}
}

// read returns the resources of the container that takes requests.
func (v v2) read(root *field) *field {
	template := root.at("template")
	v.readContainers(template.at("containers"), v.variableSecret)
	for _, c := range v.containers() {
		c.dependsOn = c.source.at("dependsOn").texts()
	}
	resources := v.main.source.at("resources")
	v.cpuBoost = resources.at("startupCpuBoost").flag()
	v.concurrency = cmp.Or(template.at("maxInstanceRequestConcurrency"), template.at("containerConcurrency")).text()
	v.timeout = template.at("timeout").text()
	v.readScaling(template.at("scaling", "minInstanceCount"), root.at("scaling", "minInstanceCount"),
		template.at("scaling", "maxInstanceCount"), root.at("scaling", "maxInstanceCount"))
	switch ingress := root.at("ingress"); {
	case ingress.is("INGRESS_TRAFFIC_ALL", "INGRESS_TRAFFIC_UNSPECIFIED"):
	case ingress.is("INGRESS_TRAFFIC_INTERNAL_ONLY"):
		v.ingress = string(spec.IngressInternal)
	case ingress.is("INGRESS_TRAFFIC_INTERNAL_LOAD_BALANCER"):
		v.ingress = string(spec.IngressLoadBalancer)
	}
	v.public, v.iap = cmp.Or(root.at("invokerIamDisabled"), root.at("invokerIAMDisabled")).flag(), root.at("iapEnabled").flag()

	account, guessed := v.name(cmp.Or(template.at("serviceAccount"), template.at("serviceAccountRef")), "IAMServiceAccount")
	if guessed && v.project != "" {
		account += "@" + v.project + ".iam.gserviceaccount.com"
	}
	v.account = account[strings.LastIndexByte(account, '/')+1:]
	v.readVPC(template.at("vpcAccess"))
	for _, volume := range template.at("volumes").list() {
		v.readCloudSQL(volume.at("cloudSqlInstance"))
	}
	v.readVolumes(template.at("volumes"), v.secret)
	v.readTraffic(root.at("traffic"), template.at("revision"))

	root.at("scaling", "scalingMode").is("AUTOMATIC")
	root.at("sshEnabled").isFalse()
	template.at("sessionAffinity").isFalse()
	template.at("gpuZonalRedundancyDisabled").isFalse()
	template.at("executionEnvironment").is("EXECUTION_ENVIRONMENT_UNSPECIFIED")
	for _, owner := range []*field{root, template} {
		owner.skip("client", "clientVersion", "launchStage")
		skipBookkeeping(owner)
	}
	return resources
}

// name reads a name or a reference. One to a Kubernetes object does not say
// what Google calls the thing, so the result is a guess, and is noted.
func (v v2) name(ref *field, kind string) (name string, guessed bool) {
	if name = cmp.Or(ref.text(), ref.at("external").text()); name != "" {
		return name, false
	}
	// Each file of a secret volume reads the same reference.
	noted := ref.at("name") != nil && ref.at("name").used
	object := ref.at("name").text()
	if object == "" {
		return "", false
	}
	ref.skip("namespace", "kind")
	name = cmp.Or(v.ids[[2]string{kind, object}], object)
	if !noted {
		v.check(ref.path(), fmt.Sprintf("refers to the Kubernetes object %s %q, which was taken to be %q in Google Cloud", kind, object, name))
	}
	return name, true
}

func (v v2) variableSecret(variable *field) string {
	ref := variable.at("valueSource", "secretKeyRef")
	secret, version, _ := v.secret(ref, ref)
	return versioned(secret, version)
}

// secret is a secretReader. A variable's reference is both its source and its item.
func (v v2) secret(source, item *field) (secret, version, file string) {
	secret, _ = v.name(cmp.Or(source.at("secret"), source.at("secretRef")), "SecretManagerSecret")
	version = cmp.Or(item.at("version").text(), item.at("versionRef", "external").text())
	if owner, id, found := strings.Cut(version, "/versions/"); found {
		secret, version = cmp.Or(secret, owner), id
	}
	if version == "" {
		v.drop(item.at("versionRef"), "refers to a Kubernetes object, so the preview takes the latest version")
	}
	return secret, version, secret
}

func (v v2) readVPC(access *field) {
	v.connector, _ = v.name(cmp.Or(access.at("connector"), access.at("connectorRef")), "VPCAccessConnector")
	if all := access.at("networkInterfaces").list(); len(all) > 0 {
		v.network, _ = v.name(cmp.Or(all[0].at("network"), all[0].at("networkRef")), "ComputeNetwork")
		v.subnet, _ = v.name(cmp.Or(all[0].at("subnetwork"), all[0].at("subnetworkRef")), "ComputeSubnetwork")
	}
	if egress := access.at("egress"); !egress.is("PRIVATE_RANGES_ONLY", "VPC_EGRESS_UNSPECIFIED") && egress.is("ALL_TRAFFIC") {
		v.egress = string(spec.EgressAll)
	}
}

func (v v2) readCloudSQL(sql *field) {
	for _, ref := range cmp.Or(sql.at("instances"), sql.at("instanceRefs")).list() {
		instance, _ := v.name(ref, "SQLInstance")
		if instance == "" {
			continue
		}
		if !strings.Contains(instance, ":") {
			project := v.project
			if rest, found := strings.CutPrefix(instance, "projects/"); found {
				project, _, _ = strings.Cut(rest, "/")
			}
			instance = project + ":" + v.region + ":" + path.Base(instance)
			v.check(ref.path(), "is no connection name, so the instance was taken to be in the service's region")
		}
		v.cloudSQL = append(v.cloudSQL, instance)
	}
}
