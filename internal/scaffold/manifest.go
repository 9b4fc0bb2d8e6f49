package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

// readManifests converts each service of a file, and notes its other objects.
func readManifests(source io.Reader) ([]*service, []Note, error) {
	data, err := io.ReadAll(io.LimitReader(source, MaxBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(data) > MaxBytes {
		return nil, nil, fmt.Errorf("the file is larger than the limit of %d MiB; put the service in a file of its own", MaxBytes>>20)
	}
	docs, err := documents(data)
	if err != nil {
		return nil, nil, err
	}
	objects := flatten(docs)
	ids := resourceIDs{}
	for _, object := range objects {
		ids[[2]string{object.at("kind").text(), object.at("metadata", "name").text()}] = object.at("spec", "resourceID").text()
	}
	var services []*service
	var notes []Note
	for _, object := range objects {
		group, _, _ := strings.Cut(object.at("apiVersion").text(), "/")
		kind, name := object.at("kind").text(), object.at("metadata", "name").text()
		s := &service{name: name}
		switch {
		case group == "serving.knative.dev" && kind == "Service":
			s.readKnative(object)
		case group == "run.cnrm.cloud.google.com" && kind == "RunService":
			s.readRunService(object, ids)
		default:
			notes = append(notes, Note{Dropped: true, Subject: cmp.Or(strings.TrimSpace(kind+" "+name), "a document with no kind"), Text: "is no Cloud Run service"})
			continue
		}
		if s.err != nil {
			return nil, nil, fmt.Errorf("%s %s: %w", kind, printable(name), s.err)
		}
		object.skip("status")
		metadata := object.at("metadata")
		metadata.skip("namespace", "uid", "selfLink", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers", "ownerReferences")
		skipBookkeeping(metadata)
		s.noteUnread(object)
		services = append(services, s)
	}
	if len(services) == 0 {
		return nil, nil, errors.New("found no Service of serving.knative.dev and no RunService of run.cnrm.cloud.google.com; " +
			"export one with `gcloud run services describe NAME --format export`")
	}
	return services, notes, nil
}

// flatten returns the objects in documents, lists and JSON arrays, each as a root.
func flatten(docs []*field) []*field {
	var objects []*field
	for _, doc := range docs {
		switch {
		case doc.items != nil:
			objects = append(objects, flatten(doc.items)...)
		case strings.HasSuffix(doc.at("kind").text(), "List"):
			objects = append(objects, flatten(doc.at("items").list())...)
		default:
			doc.parent = nil
			objects = append(objects, doc)
		}
	}
	return objects
}

// skipBookkeeping passes over the labels and annotations that servers and tools
// write for themselves.
func skipBookkeeping(owner *field) {
	for _, group := range []*field{owner.at("labels"), owner.at("annotations")} {
		group.skip("cloud.googleapis.com/location", "managed-by-cnrm", run+"client-name", run+"client-version", run+"ingress-status",
			run+"operation-id", run+"urls", run+"startupProbeType", run+"satisfiesPzs", run+"launch-stage")
		if group == nil {
			continue
		}
		for key, value := range group.keys {
			switch prefix, _, _ := strings.Cut(key, "/"); prefix {
			case "serving.knative.dev", "client.knative.dev", "kubectl.kubernetes.io", "cnrm.cloud.google.com":
				value.use()
			}
		}
	}
}
