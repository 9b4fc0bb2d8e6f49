package scaffold

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	run         = "run.googleapis.com/"
	autoscaling = "autoscaling.knative.dev/"
)

// readKnative reads a Service of the v1 API, where annotations hold many settings.
func (s *service) readKnative(object *field) {
	template := object.at("spec", "template")
	outer, inner, pod := object.at("metadata", "annotations"), template.at("metadata", "annotations"), template.at("spec")

	// A secret of another project goes by an alias, as ALIAS:projects/P/secrets/S.
	aliases := map[string]string{}
	for _, entry := range commaList(inner.at(run + "secrets").text()) {
		alias, secret, _ := strings.Cut(entry, ":")
		aliases[alias] = strings.TrimSpace(secret)
	}
	s.readContainers(pod.at("containers"), func(variable *field) string {
		ref := variable.at("valueFrom", "secretKeyRef")
		name := ref.at("name").text()
		return versioned(cmp.Or(aliases[name], name), ref.at("key").text())
	})
	dependencies := openJSON(inner.at(run + "container-dependencies"))
	for _, c := range s.containers() {
		c.dependsOn = dependencies.at(c.sourceName).texts()
	}
	s.readVolumes(pod.at("volumes"), func(source, item *field) (secret, version, file string) {
		name := source.at("secretName").text()
		return cmp.Or(aliases[name], name), item.at("key").text(), name
	})
	s.concurrency, s.timeout, s.account = pod.at("containerConcurrency").text(), pod.at("timeoutSeconds").text(), pod.at("serviceAccountName").text()
	throttling := inner.at(run + "cpu-throttling")
	s.cpuAlways, s.cpuBoost = !throttling.isTrue() && throttling.isFalse(), inner.at(run+"startup-cpu-boost").flag()
	s.readScaling(
		cmp.Or(inner.at(autoscaling+"minScale"), inner.at(autoscaling+"min-scale")), outer.at(run+"minScale"),
		cmp.Or(inner.at(autoscaling+"maxScale"), inner.at(autoscaling+"max-scale")), outer.at(run+"maxScale"))
	outer.at(run + "scalingMode").is("automatic")
	inner.at(run + "sessionAffinity").isFalse()

	s.ingress = strings.Replace(outer.at(run+"ingress").text(), "internal-and-cloud-load-balancing", "load-balancer", 1)
	s.public, s.iap = outer.at(run+"invoker-iam-disabled").flag(), outer.at(run+"iap-enabled").flag()
	s.cloudSQL = commaList(inner.at(run + "cloudsql-instances").text())
	s.connector, s.egress = inner.at(run+"vpc-access-connector").text(), inner.at(run+"vpc-access-egress").text()
	if s.egress == "all" {
		s.egress = "all-traffic"
	}
	if all := openJSON(inner.at(run + "network-interfaces")).list(); len(all) > 0 {
		s.network, s.subnet = all[0].at("network").text(), all[0].at("subnetwork").text()
	}
	s.readTraffic(object.at("spec", "traffic"), template.at("metadata", "name"))
	template.at("metadata").skip("creationTimestamp")
	skipBookkeeping(template.at("metadata"))
}

// openJSON turns an annotation that holds a JSON list or object into that. Any
// other stays unread.
func openJSON(annotation *field) *field {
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
