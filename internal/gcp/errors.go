package gcp

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// classify says what to do about an error from any of Google's clients.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if _, done := errors.AsType[*fault.Error](err); done {
		return err
	}
	code, message, wait := unpack(err)
	e := &fault.Error{Cause: causeOf(message), Message: spec.MaskOwnSecrets(message)}
	if wait > 0 {
		e.RetryAt = time.Now().Add(wait)
	}
	switch code {
	case codes.NotFound:
		e.Kind = fault.NotFound
	case codes.Aborted, codes.AlreadyExists:
		e.Kind, e.Cause = fault.Conflict, fault.Unavailable
	case codes.ResourceExhausted:
		e.Kind = fault.Throttled
		if e.Cause == fault.SizeQuota {
			e.Kind = fault.Refused
		} else if !e.Cause.Retryable() {
			e.Cause = fault.WriteQuota
		}
	case codes.InvalidArgument, codes.FailedPrecondition, codes.PermissionDenied, codes.OutOfRange:
		e.Kind, e.Cause = refusal(code, e.Cause, message)
	default:
		e.Kind, e.Cause = fault.Transient, fault.Unavailable
	}
	return e
}

// refusal classifies the codes that refuse a request, by whether a later retry can succeed.
func refusal(code codes.Code, cause fault.Cause, message string) (fault.Kind, fault.Cause) {
	switch {
	case strings.Contains(message, "being deleted"), strings.Contains(message, "marked for deletion"):
		return fault.Conflict, fault.Unavailable
	case code == codes.FailedPrecondition && strings.Contains(strings.ToLower(message), "etag"):
		return fault.Conflict, fault.Unavailable // Secret Manager reports a stale etag with this code.
	case cause.Retryable():
		return fault.Throttled, cause
	case cause != fault.Unknown:
		return fault.Refused, cause
	case code == codes.PermissionDenied:
		return fault.Refused, fault.Permission
	default:
		return fault.Refused, fault.InvalidSpec
	}
}

// unpack returns an error's code, Google's message, and the retry delay that Google asks for.
func unpack(err error) (code codes.Code, message string, wait time.Duration) {
	api, ok := errors.AsType[*apierror.APIError](err)
	if !ok {
		api, ok = apierror.FromError(err)
	}
	if !ok {
		return codes.Unknown, err.Error(), 0
	}
	wait = api.Details().RetryInfo.GetRetryDelay().AsDuration()
	rest, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		// gRPC invents a code for a plain HTTP error. Such an error comes from a proxy.
		if message = api.GRPCStatus().Message(); strings.Contains(message, "unexpected HTTP status code") {
			return codes.Unknown, message, wait
		}
		return api.GRPCStatus().Code(), message, wait
	}
	if seconds, err := strconv.Atoi(rest.Header.Get("Retry-After")); err == nil {
		wait = max(wait, time.Duration(seconds)*time.Second)
	}
	// Only a body in Google's error format is reliable. A bare 404 or 403 comes from a proxy, and does not mean that the
	// resource is gone.
	var body struct {
		Error struct{ Status codes.Code }
	}
	if json.Unmarshal([]byte(rest.Body), &body) == nil && body.Error.Status != codes.OK {
		return body.Error.Status, rest.Message, wait
	}
	message = "HTTP " + strconv.Itoa(rest.Code) + " " + http.StatusText(rest.Code)
	if rest.Code == http.StatusTooManyRequests {
		return codes.ResourceExhausted, message, wait
	}
	return codes.Unknown, message, wait
}

// causeOf recognises a failure by its text, since the codes have changed over
// the years and a service's condition has none. The first match counts.
func causeOf(message string) fault.Cause {
	text := strings.ToLower(message)
	for _, known := range []struct {
		cause fault.Cause
		words []string
	}{
		{fault.BuildRegion, []string{"cannot run builds in this region"}},
		{fault.OutOfMemory, []string{"ran out of memory"}},
		{fault.StartupProbe, []string{"startup probe checks"}},
		{fault.NotListening, []string{"failed to start and listen"}},
		{fault.ImageMissing, []string{"image '", "not found"}},
		{fault.SecretDenied, []string{"permission denied on secret"}},
		{fault.SecretDenied, []string{"failed to access secret version", "permissiondenied"}},
		{fault.SecretMissing, []string{"/secrets/", "not found"}},
		{fault.SecretMissing, []string{"secret version", " state"}},
		{fault.ImageUnreadable, []string{"permission to read the image"}},
		{fault.ImageUnreadable, []string{"artifactregistry.repositories.downloadartifacts"}},
		{fault.ImageHost, []string{"expected an image path"}},
		{fault.ImageHost, []string{"must support amd64"}},
		{fault.ActAs, []string{"iam.serviceaccounts.actas"}},
		{fault.OrgPolicy, []string{"organization policy"}},
		{fault.OrgPolicy, []string{"constraints/"}},
		{fault.AccountQuota, []string{"maximum number of service accounts"}},
		{fault.AccountRate, []string{"service accounts created per minute"}},
		{fault.Propagation, []string{"service account ", "does not exist"}},
		{fault.SizeQuota, []string{"max instances must be set to"}},
		{fault.SizeQuota, []string{"quota violated"}},
		{fault.WriteQuota, []string{"quota exceeded", "per minute"}},
		{fault.RegionQuota, []string{"quota exceeded"}},
		{fault.Unavailable, []string{"try again later"}},
		{fault.Unavailable, []string{"internal error"}},
	} {
		matches := true
		for _, word := range known.words {
			matches = matches && strings.Contains(text, word)
		}
		if matches {
			return known.cause
		}
	}
	return fault.Unknown
}
