package gcp

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestRefusalsAreClassifiedOnBothTransports(t *testing.T) {
	const invalid, denied, exhausted = "INVALID_ARGUMENT", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"
	for _, test := range []struct {
		http            int
		status, message string
		kind            fault.Kind
		cause           fault.Cause
	}{
		{403, denied, "User must have permission to read the image, gcr.io/a/b.", fault.Refused, fault.ImageUnreadable},
		{
			403, denied, "Permission 'iam.serviceaccounts.actAs' denied on service account a@b (or it may not exist).",
			fault.Refused, fault.ActAs,
		},
		{
			403, denied, "Permission 'iam.serviceAccounts.actAs' denied on service account a@b (or it may not exist).",
			fault.Refused, fault.ActAs,
		},
		{
			403, denied, "Permission 'iam.serviceAccounts.get' denied on resource (or it may not exist)", fault.Refused,
			fault.Permission,
		},
		{
			404, "NOT_FOUND", "Resource 'a' of kind 'SERVICE' in region 'l' in project 'p' does not exist.", fault.NotFound,
			fault.Unknown,
		},
		{404, "NOT_FOUND", "Unknown service account", fault.NotFound, fault.Unknown},
		{409, "ALREADY_EXISTS", "Resource 'a' already exists.", fault.Conflict, fault.Unavailable},
		{
			409, "ALREADY_EXISTS", "Revision named 'r' with different configuration already exists.", fault.Conflict,
			fault.Unavailable,
		},
		{
			409, "ALREADY_EXISTS", "Service account a already exists within project projects/p.", fault.Conflict,
			fault.Unavailable,
		},
		{
			409, "ABORTED", "Conflict for resource 'a': version '1' was specified but current version is '2'.", fault.Conflict,
			fault.Unavailable,
		},
		{
			409, "ABORTED",
			"There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.",
			fault.Conflict, fault.Unavailable,
		},
		{
			429, exhausted,
			"Quota exceeded for quota metric 'Write requests' and limit 'Write requests per minute per " +
				"region' of service 'run.googleapis.com'", fault.Throttled, fault.WriteQuota,
		},
		{
			429, exhausted, "A quota has been reached for project number 1: Service accounts created per minute per project.",
			fault.Throttled, fault.AccountRate,
		},
		{429, exhausted, "Maximum number of service accounts on project reached.", fault.Throttled, fault.AccountQuota},
		{
			400, "FAILED_PRECONDITION", "Maximum number of service accounts on project reached.", fault.Throttled,
			fault.AccountQuota,
		},
		{400, invalid, "Service account a@b does not exist.", fault.Throttled, fault.Propagation},
		{
			400, invalid,
			"Max instances must be set to 28 or fewer to set the requested total CPU. Quota violated: " +
				"CpuAllocPerProjectRegion requested: 200000 allowed: 56000", fault.Refused, fault.SizeQuota,
		},
		{
			400, "FAILED_PRECONDITION",
			"One or more users named in the policy do not belong to a permitted customer, " +
				" perhaps due to an organization policy.", fault.Refused, fault.OrgPolicy,
		},
		{
			400, invalid, "spec.template.spec.containers[0].env: The following reserved env names were provided: PORT.",
			fault.Refused, fault.InvalidSpec,
		},
		{
			400, invalid,
			"Expected an image path like [host/]repo-path[:tag and/or @digest], where host is one of [region.]gcr.io",
			fault.Refused, fault.ImageHost,
		},
		{
			400, invalid, "Total memory < 512 Mi is not supported with cpu always allocated (unthrottled).", fault.Refused,
			fault.InvalidSpec,
		},
		{400, invalid, "For 1.0 CPU, memory must be between 128Mi and 4Gi inclusive.", fault.Refused, fault.InvalidSpec},
		{401, "UNAUTHENTICATED", "Request had invalid authentication credentials.", fault.Transient, fault.Unavailable},
		{500, "INTERNAL", "Internal error encountered.", fault.Transient, fault.Unavailable},
		{503, "UNAVAILABLE", "The service is currently unavailable.", fault.Transient, fault.Unavailable},
	} {
		calls := 0
		_, rest := runOn(t, connectTo(func(w http.ResponseWriter, _ *http.Request) {
			calls++
			refuse(w, test.http, test.status, test.message)
		})).Get(t.Context(), testRef)
		var code codes.Code
		if err := code.UnmarshalJSON([]byte(`"` + test.status + `"`)); err != nil {
			t.Fatal(err)
		}
		want := fault.Error{Kind: test.kind, Cause: test.cause, Message: test.message}
		for _, err := range []error{rest, classify(status.Error(code, test.message))} {
			if got := *fault.Of(err); got != want || calls != 1 {
				t.Errorf("after %d calls got %+v, want %+v", calls, got, want)
			}
		}
	}
}

func TestFailedRolloutsAreRecognised(t *testing.T) {
	const field = "spec.template.spec.containers[0].env[4].value_from.secret_key_ref.name: "
	for _, test := range []struct {
		message string
		want    fault.Cause
	}{
		{"The user-provided container failed the configured startup probe checks.", fault.StartupProbe},
		{
			"The user-provided container failed to start and listen on the port defined provided by the " +
				"PORT=8080 environment variable", fault.NotListening,
		},
		{"The user-provided container ran out of memory.", fault.OutOfMemory},
		{"Image 'gcr.io/a/b' not found.", fault.ImageMissing},
		{"Google Cloud Run Service Agent must have permission to read the image, gcr.io/a/b.", fault.ImageUnreadable},
		{
			"The service has encountered an error during container import. Please try again later. " +
				"Resource readiness deadline exceeded.", fault.Unavailable,
		},
		{
			field + "Permission denied on secret: projects/1/secrets/s/versions/latest for Revision service account a@b.",
			fault.SecretDenied,
		},
		{field + "Secret projects/1/secrets/s/versions/latest was not found", fault.SecretMissing},
		{"Quota exceeded for total allowable CPU per project per region.", fault.RegionQuota},
		{"Something new.", fault.Unknown},
	} {
		message, want := test.message, test.want
		wrapped := "Revision 'r' is not ready and cannot serve traffic. " + message +
			"\n\nLogs URL: https://console.test/logs"
		for _, text := range []string{message, wrapped} {
			live := liveOf(testRef,
				&runpb.Service{TerminalCondition: &runpb.Condition{State: runpb.Condition_CONDITION_FAILED, Message: text}})
			if live.Cause != want || live.Message != text ||
				want.Retryable() != (want == fault.Unavailable || want == fault.RegionQuota) {
				t.Errorf("%q: cause %q, message %q; want %q", text, live.Cause, live.Message, want)
			}
		}
	}
}

func TestAnswersThatAreNotGooglesOwn(t *testing.T) {
	for code, want := range map[int]fault.Kind{
		200: fault.Transient, 403: fault.Transient, 404: fault.Transient, 429: fault.Throttled, 502: fault.Transient,
	} {
		_, err := runOn(t, connectTo(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			_, _ = io.WriteString(w, "<html>a proxy</html>")
		})).Get(t.Context(), testRef)
		if !fault.Is(err, want) {
			t.Errorf("HTTP %d: got %#v, want kind %d", code, err, want)
		}
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := runOn(t, connectTo(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "90")
			refuse(w, 429, "RESOURCE_EXHAUSTED", "Slow down.")
		})).Create(t.Context(), spec.Wanted{Ref: testRef})
		if got := time.Until(fault.Of(err).RetryAt); got != 90*time.Second {
			t.Errorf("retry in %v, want 90s", got)
		}
	})
}

func TestAWriteThatHangsHasAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		_, err := runOn(t, connectTo(hang)).Create(t.Context(), spec.Wanted{Ref: testRef})
		if !fault.Is(err, fault.Transient) {
			t.Errorf("got %#v, want Transient", err)
		}
	})
}

func TestNotFoundOnAWrite(t *testing.T) {
	for message, want := range map[string][2]fault.Kind{
		"Resource 'a' of kind 'SERVICE' in region 'l' in project 'p' does not exist.": {fault.Refused, fault.Conflict},
		"Image 'gcr.io/a/b' not found.":                                               {fault.Refused, fault.Refused},
	} {
		run := runOn(t, connectTo(func(w http.ResponseWriter, _ *http.Request) { refuse(w, 404, "NOT_FOUND", message) }))
		_, created := run.Create(t.Context(), spec.Wanted{Ref: testRef})
		_, updated := run.Update(t.Context(), spec.Wanted{Ref: testRef}, &spec.Live{})
		if !fault.Is(created, want[0]) || !fault.Is(updated, want[1]) {
			t.Errorf("create gives %#v and update %#v, want kinds %v", created, updated, want)
		}
	}
}

func TestAServiceWhoseDeletionHasEndedIsGone(t *testing.T) {
	live, err := runOn(t, connectTo(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w,
			`{"name": "backend-gh-69", "generation": "2", "observedGeneration": "2", "deleteTime": "2000-01-01T00:00:00Z",
			"expireTime": "2000-01-31T00:00:00Z", "terminalCondition": {"state": "CONDITION_SUCCEEDED"}}`)
	})).Get(t.Context(), testRef)
	if !fault.Is(err, fault.NotFound) {
		t.Errorf("got a service: %t, error %v; want NotFound", live != nil, err)
	}
}
