package scaffold

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	runPrefix         = "run.googleapis.com/"
	autoscalingPrefix = "autoscaling.knative.dev/"
)

// readKnative reads a Service of the v1 API, where annotations hold many settings.
func (s *service) readKnative(object *field) {
	template := object.at("spec", "template")
	outer := object.at("metadata", "annotations")
	inner := template.at("metadata", "annotations")
	pod := template.at("spec")

	// The source refers to a secret in another project by an alias, declared as
	// ALIAS:projects/P/secrets/S.
	aliases := map[string]string{}
	for _, entry := range commaList(inner.at(runPrefix + "secrets").text()) {
		alias, secret, _ := strings.Cut(entry, ":")
		aliases[alias] = strings.TrimSpace(secret)
	}
	s.readContainers(pod.at("containers"), func(variable *field) string {
		ref := variable.at("valueFrom", "secretKeyRef")
		name := ref.at("name").text()
		return versioned(cmp.Or(aliases[name], name), ref.at("key").text())
	})
	dependencies := expandJSON(inner.at(runPrefix + "container-dependencies"))
	for _, c := range s.containers() {
		c.dependsOn = dependencies.at(c.sourceName).texts()
	}
	s.readVolumes(pod.at("volumes"), func(source, item *field) (secret, version, file string) {
		name := source.at("secretName").text()
		return cmp.Or(aliases[name], name), item.at("key").text(), name
	})
	s.concurrency = pod.at("containerConcurrency").text()
	s.timeout = pod.at("timeoutSeconds").text()
	s.account = pod.at("serviceAccountName").text()
	throttling := inner.at(runPrefix + "cpu-throttling")
	// isTrue is called only to mark the default value as read.
	s.cpuAlways = !throttling.isTrue() && throttling.isFalse()
	s.cpuBoost = inner.at(runPrefix + "startup-cpu-boost").flag()
	s.readScaling(
		cmp.Or(inner.at(autoscalingPrefix+"minScale"), inner.at(autoscalingPrefix+"min-scale")),
		outer.at(runPrefix+"minScale"),
		cmp.Or(inner.at(autoscalingPrefix+"maxScale"), inner.at(autoscalingPrefix+"max-scale")),
		outer.at(runPrefix+"maxScale"))
	outer.at(runPrefix + "scalingMode").accept("automatic")
	inner.at(runPrefix + "sessionAffinity").isFalse()

	ingress := outer.at(runPrefix + "ingress").text()
	s.ingress = strings.Replace(ingress, "internal-and-cloud-load-balancing", "load-balancer", 1)
	s.public = outer.at(runPrefix + "invoker-iam-disabled").flag()
	s.iap = outer.at(runPrefix + "iap-enabled").flag()
	s.cloudSQL = commaList(inner.at(runPrefix + "cloudsql-instances").text())
	s.connector = inner.at(runPrefix + "vpc-access-connector").text()
	s.egress = inner.at(runPrefix + "vpc-access-egress").text()
	if s.egress == "all" {
		s.egress = "all-traffic"
	}
	if all := expandJSON(inner.at(runPrefix + "network-interfaces")).list(); len(all) > 0 {
		s.network, s.subnet = all[0].at("network").text(), all[0].at("subnetwork").text()
	}
	s.readTraffic(object.at("spec", "traffic"), template.at("metadata", "name"))
	s.readSourceBuild(outer, nil)
	template.at("metadata").skip("creationTimestamp")
	skipSystemMetadata(template.at("metadata"))
}

// expandJSON replaces an annotation's text with the JSON list or object that the text holds. For any
// other text, it returns nil and leaves the annotation unread.
func expandJSON(annotation *field) *field {
	if annotation == nil {
		return nil
	}
	docs, err := documents([]byte(annotation.value))
	if err != nil || len(docs) != 1 || docs[0].scalar() {
		return nil
	}
	annotation.value, annotation.keys, annotation.items = "", docs[0].keys, docs[0].items
	for _, child := range slices.AppendSeq(slices.Clone(annotation.items), maps.Values(annotation.keys)) {
		child.parent = annotation
	}
	return annotation
}

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
