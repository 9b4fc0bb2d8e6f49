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
		return nil, nil, fmt.Errorf("the file is larger than the limit of %d MiB; put the service in a file of its own",
			MaxBytes>>20)
	}
	docs, err := documents(data)
	if err != nil {
		return nil, nil, err
	}
	objects := flatten(docs)
	ids := resourceIDs{}
	for _, object := range objects {
		kind, name := object.at("kind").text(), object.at("metadata", "name").text()
		ids[[2]string{kind, name}] = object.at("spec", "resourceID").text()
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
			subject := cmp.Or(strings.TrimSpace(kind+" "+name), "a document with no kind")
			notes = append(notes, Note{Dropped: true, Subject: subject, Text: "is no Cloud Run service"})
			continue
		}
		if s.err != nil {
			return nil, nil, fmt.Errorf("%s %s: %w", kind, printable(name), s.err)
		}
		object.skip("status")
		metadata := object.at("metadata")
		metadata.skip("namespace", "uid", "selfLink", "resourceVersion", "generation", "creationTimestamp", "managedFields",
			"finalizers", "ownerReferences")
		skipSystemMetadata(metadata)
		s.noteUnread(object)
		services = append(services, s)
	}
	if len(services) == 0 {
		return nil, nil, errors.New("found no Service of serving.knative.dev and no RunService of " +
			"run.cnrm.cloud.google.com; " +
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

// skipSystemMetadata marks as read the labels and annotations that servers and tools write for their
// own use.
func skipSystemMetadata(owner *field) {
	for _, group := range []*field{owner.at("labels"), owner.at("annotations")} {
		group.skip("cloud.googleapis.com/location", "managed-by-cnrm",
			"gcb-build-id", "gcb-trigger-id", "gcb-trigger-region",
			runPrefix+"client-name", runPrefix+"client-version", runPrefix+"ingress-status", runPrefix+"operation-id",
			runPrefix+"urls", runPrefix+"startupProbeType", runPrefix+"satisfiesPzs", runPrefix+"launch-stage")
		if group == nil {
			continue
		}
		for key, value := range group.keys {
			switch prefix, _, _ := strings.Cut(key, "/"); prefix {
			case "serving.knative.dev", "client.knative.dev", "kubectl.kubernetes.io", "cnrm.cloud.google.com":
				value.markRead()
			}
		}
	}
}
