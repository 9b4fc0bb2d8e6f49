package scaffold

import (
	"cmp"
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
	container := s.readContainer(pod.at("containers"), func(variable *field) string {
		ref := variable.at("valueFrom", "secretKeyRef")
		name := ref.at("name").text()
		return versioned(cmp.Or(aliases[name], name), ref.at("key").text())
	})
	for _, volume := range pod.at("volumes").list() {
		s.dropVolume(volume, container)
	}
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
	s.readInterfaces(inner.at(run + "network-interfaces"))
	s.readTraffic(object.at("spec", "traffic"), template.at("metadata", "name"))
	template.at("metadata").skip("creationTimestamp")
	skipBookkeeping(template.at("metadata"))
}

// readInterfaces opens an annotation that holds JSON, and leaves any other unread.
func (s *service) readInterfaces(annotation *field) {
	if annotation == nil {
		return
	}
	docs, err := documents([]byte(annotation.value))
	if err != nil || len(docs) != 1 || len(docs[0].items) == 0 {
		return
	}
	annotation.value, annotation.items = "", docs[0].items
	for _, item := range annotation.items {
		item.parent = annotation
	}
	first := annotation.list()[0]
	s.network, s.subnet = first.at("network").text(), first.at("subnetwork").text()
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
