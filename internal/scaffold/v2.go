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

// v2Reader reads a service of the v2 API. The spec of a Config Connector RunService has the same form,
// but it has references where the API has names.
type v2Reader struct {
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
	root, s := newField(nil, "", value, &budget), &service{name: ref.Name, live: true}
	resources := v2Reader{service: s}.read(root)
	// The API omits a field whose value is false.
	s.cpuAlways = resources != nil && !resources.at("cpuIdle").isTrue()
	s.compareSidecars()
	root.skip("name", "uid", "generation", "createTime", "updateTime", "deleteTime", "expireTime", "creator",
		"lastModifier", "urls", "uri", "etag", "observedGeneration", "terminalCondition", "conditions",
		"latestReadyRevision", "latestCreatedRevision", "trafficStatuses", "satisfiesPzs", "threatDetectionEnabled",
		"reconciling")
	s.noteUnread(root)
	return []*service{s}, nil, s.err
}

func (s *service) readRunService(object *field, ids resourceIDs) {
	root := object.at("spec")
	s.name = cmp.Or(root.at("resourceID").text(), s.name)
	project := cmp.Or(root.at("projectRef", "external").text(), root.at("projectRef", "name").text(),
		object.at("metadata", "annotations", "cnrm.cloud.google.com/project-id").text())
	root.skip("projectRef")
	resources := v2Reader{s, strings.TrimPrefix(project, "projects/"), root.at("location").text(), ids}.read(root)
	idle := resources.at("cpuIdle")
	// isTrue is called only to mark that value as read.
	s.cpuAlways = !idle.isTrue() && idle.isFalse()
	s.compareSidecars()
	if resources != nil && idle == nil {
		s.noteReview("cpu_idle", "the source sets resources without cpuIdle, which Cloud Run takes as CPU always on; "+
			"the preview has CPU only during requests unless you add cpu_idle: false")
	}
}

// compareSidecars adds a note if a sidecar's cpuIdle or startupCpuBoost differs from the main
// container's. preview.yaml has only one value of each for the whole service.
func (s *service) compareSidecars() {
	for _, c := range s.sidecars {
		resources := c.source.at("resources")
		if resources != nil && resources.at("cpuIdle").flag() == s.cpuAlways {
			s.noteDropped(resources.path()+".cpuIdle",
				fmt.Sprintf("a sidecar has the service's cpu_idle, which is %t", !s.cpuAlways))
		}
		if resources.at("startupCpuBoost").flag() && !s.cpuBoost {
			s.noteDropped(resources.path()+".startupCpuBoost", "a sidecar has the service's cpu_boost, which is false")
		}
	}
}

// read reads the service's settings. It returns the `resources` field of the main container.
func (v v2Reader) read(root *field) *field {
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
	case ingress.accept("INGRESS_TRAFFIC_ALL", "INGRESS_TRAFFIC_UNSPECIFIED"):
	case ingress.accept("INGRESS_TRAFFIC_INTERNAL_ONLY"):
		v.ingress = string(spec.IngressInternal)
	case ingress.accept("INGRESS_TRAFFIC_INTERNAL_LOAD_BALANCER"):
		v.ingress = string(spec.IngressLoadBalancer)
	}
	v.public = cmp.Or(root.at("invokerIamDisabled"), root.at("invokerIAMDisabled")).flag()
	v.iap = root.at("iapEnabled").flag()

	accountField := cmp.Or(template.at("serviceAccount"), template.at("serviceAccountRef"))
	account, guessed := v.resolveName(accountField, "IAMServiceAccount")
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

	v.readSourceBuild(root.at("annotations"), root.at("buildConfig"))
	root.at("scaling", "scalingMode").accept("AUTOMATIC")
	root.at("sshEnabled").isFalse()
	template.at("sessionAffinity").isFalse()
	template.at("gpuZonalRedundancyDisabled").isFalse()
	template.at("executionEnvironment").accept("EXECUTION_ENVIRONMENT_UNSPECIFIED")
	for _, owner := range []*field{root, template} {
		owner.skip("client", "clientVersion", "launchStage")
		skipSystemMetadata(owner)
	}
	return resources
}

// resolveName reads a name or a reference. A reference to a Kubernetes object does not give the
// resource's name in Google Cloud. In that case the result is a guess, and a note says so.
func (v v2Reader) resolveName(ref *field, kind string) (name string, guessed bool) {
	if name = cmp.Or(ref.text(), ref.at("external").text()); name != "" {
		return name, false
	}
	// Every file of a secret volume reads the same reference, so add the note only the first time.
	noted := ref.at("name") != nil && ref.at("name").used
	object := ref.at("name").text()
	if object == "" {
		return "", false
	}
	ref.skip("namespace", "kind")
	name = cmp.Or(v.ids[[2]string{kind, object}], object)
	if !noted {
		v.noteReview(ref.path(),
			fmt.Sprintf("refers to the Kubernetes object %s %q, which was taken to be %q in Google Cloud", kind, object, name))
	}
	return name, true
}

func (v v2Reader) variableSecret(variable *field) string {
	ref := variable.at("valueSource", "secretKeyRef")
	secret, version, _ := v.secret(ref, ref)
	return versioned(secret, version)
}

// secret is a secretReader. For an environment variable, pass its reference as both source and item.
func (v v2Reader) secret(source, item *field) (secret, version, file string) {
	secret, _ = v.resolveName(cmp.Or(source.at("secret"), source.at("secretRef")), "SecretManagerSecret")
	version = cmp.Or(item.at("version").text(), item.at("versionRef", "external").text())
	if owner, id, found := strings.Cut(version, "/versions/"); found {
		secret, version = cmp.Or(secret, owner), id
	}
	if version == "" {
		v.dropField(item.at("versionRef"), "refers to a Kubernetes object, so the preview takes the latest version")
	}
	return secret, version, secret
}

func (v v2Reader) readVPC(access *field) {
	v.connector, _ = v.resolveName(cmp.Or(access.at("connector"), access.at("connectorRef")), "VPCAccessConnector")
	if all := access.at("networkInterfaces").list(); len(all) > 0 {
		v.network, _ = v.resolveName(cmp.Or(all[0].at("network"), all[0].at("networkRef")), "ComputeNetwork")
		v.subnet, _ = v.resolveName(cmp.Or(all[0].at("subnetwork"), all[0].at("subnetworkRef")), "ComputeSubnetwork")
	}
	egress := access.at("egress")
	egress.accept("PRIVATE_RANGES_ONLY", "VPC_EGRESS_UNSPECIFIED") // The defaults need no setting or note.
	if egress.accept("ALL_TRAFFIC") {
		v.egress = string(spec.EgressAll)
	}
}

func (v v2Reader) readCloudSQL(sql *field) {
	for _, ref := range cmp.Or(sql.at("instances"), sql.at("instanceRefs")).list() {
		instance, _ := v.resolveName(ref, "SQLInstance")
		if instance == "" {
			continue
		}
		if !strings.Contains(instance, ":") {
			project := v.project
			if rest, found := strings.CutPrefix(instance, "projects/"); found {
				project, _, _ = strings.Cut(rest, "/")
			}
			instance = project + ":" + v.region + ":" + path.Base(instance)
			v.noteReview(ref.path(), "is no connection name, so the instance was taken to be in the service's region")
		}
		v.cloudSQL = append(v.cloudSQL, instance)
	}
}
