package gcp

import (
	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	"google.golang.org/api/cloudbuild/v1"
	"google.golang.org/api/cloudresourcemanager/v1"

	"github.com/previewbot/previewbot/internal/fault"
)

// isEmptyReply reports whether a reply lacks a field that every real reply of its type has. Google's clients decode a
// proxy's `200 {}` without an error. The result would look like a resource without our marks, or like a policy with no
// bindings and no etag.
func isEmptyReply(reply any) bool {
	switch r := reply.(type) {
	case *iampb.Policy:
		return len(r.GetEtag()) == 0
	case *adminpb.ServiceAccount:
		return r.GetEmail() == ""
	case *secretmanagerpb.AccessSecretVersionResponse:
		return r.GetPayload() == nil
	case *longrunningpb.Operation:
		return false // An empty one reads as not yet ended.
	case *cloudbuild.Build:
		return r == nil || r.Id == ""
	case *cloudbuild.Operation:
		return r == nil
	case *cloudresourcemanager.Project:
		return r == nil || r.ProjectNumber == 0
	case interface{ GetName() string }: // Any other resource, such as a service, a job or a revision.
		return r.GetName() == ""
	case interface{ Name() string }: // The operation of a write to Cloud Run.
		return r.Name() == ""
	default:
		return false
	}
}

func emptyReply() error {
	const message = "the reply from Google is empty, which may be a proxy's doing"
	return &fault.Error{Kind: fault.Transient, Cause: fault.Unavailable, Message: message}
}
