package gcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/api/cloudbuild/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestHowABuildEnded(t *testing.T) {
	at := func(second int) time.Time { return time.Date(2026, 1, 2, 3, 4, second, 0, time.UTC) }
	secretFailure := func(reason string) string {
		return `"status": "FAILURE", "failureInfo": {"detail": "Build step failure: build step 1 failed: failed to access ` +
			`secret version for secret projects/1/secrets/s/versions/latest: rpc error: code = ` + reason + `"}`
	}
	for body, want := range map[string]spec.LiveBuild{
		`"status": "PENDING"`: {Queued: true},
		`"status": "QUEUED", "createTime": "2026-01-02T03:04:01Z"`:  {Queued: true, Created: at(1)},
		`"status": "WORKING", "startTime": "2026-01-02T03:04:02Z"`:  {Started: at(2)},
		`"status": "SUCCESS", "finishTime": "2026-01-02T03:04:03Z"`: {Progress: spec.Succeeded, Finished: at(3)},

		`"status": "FAILURE", "steps": [{"id": "prepare", "status": "FAILURE"}]`: {
			Progress: spec.Unsuccessful, Cause: fault.Unavailable, Step: "prepare",
		},
		secretFailure("PermissionDenied desc = Permission 'secretmanager.versions.access' denied"): {
			Progress: spec.Unsuccessful, Cause: fault.SecretDenied,
		},
		secretFailure("NotFound desc = Secret [projects/1/secrets/s] not found or has no versions."): {
			Progress: spec.Unsuccessful, Cause: fault.SecretMissing,
		},

		`"status": "SUCCESS", "images": ["i:1", "i:2"], ` +
			`"results": {"images": [{"name": "i:2", "digest": "b"}, {"name": "i:1", "digest": "a"}]}`: {
			Progress: spec.Succeeded, Digest: "a",
		},
		`"status": "SUCCESS", "images": ["i:1"]`: {Progress: spec.Unsuccessful, Cause: fault.BuildFailed},
		`"status": "FAILURE", "steps": [{"id": "a", "status": "SUCCESS"}, {"id": "b", "status": "FAILURE"}]`: {
			Progress: spec.Unsuccessful, Cause: fault.BuildFailed, Step: "b",
		},
		`"status": "FAILURE", "failureInfo": {"type": "LOGGING_FAILURE"}`: {
			Progress: spec.Unsuccessful, Cause: fault.Unavailable,
		},
		`"status": "TIMEOUT"`:        {Progress: spec.Unsuccessful, Cause: fault.BuildFailed},
		`"status": "CANCELLED"`:      {Progress: spec.Unsuccessful, Cause: fault.BuildFailed},
		`"status": "INTERNAL_ERROR"`: {Progress: spec.Unsuccessful, Cause: fault.Unavailable},
		`"status": "EXPIRED"`:        {Progress: spec.Unsuccessful, Cause: fault.Unavailable},
	} {
		var build cloudbuild.Build
		if err := json.Unmarshal([]byte("{"+body+"}"), &build); err != nil {
			t.Fatal(err)
		}
		got := liveBuild(spec.Ref{}, &build)
		if want.Operation, want.Message = got.Operation, got.Message; got != want ||
			(got.Message != "") != (want.Progress == spec.Unsuccessful) {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestARegionThatMayNotBuildIsRefusedAsSuch(t *testing.T) {
	builds, err := NewBuilds(t.Context(), connectTo(func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, 400, "FAILED_PRECONDITION", "due to quota restrictions, cannot run builds in this region")
	}))
	if err == nil {
		_, err = builds.Start(t.Context(), spec.BuildRequest{Ref: spec.Ref{Project: "p", Region: "us-east4"}})
	}
	if !fault.Is(err, fault.Refused) || fault.Of(err).Cause != fault.BuildRegion {
		t.Errorf("got %#v", err)
	}
}

func TestHowAJobsExecutionEnded(t *testing.T) {
	execution := func(name, state, message, more string) string {
		return fmt.Sprintf(
			`{"name": "jobs/j/executions/%s", "conditions": [{"type": "Completed", "state": "CONDITION_%s", "message": %q}]%s}`,
			name, state, message, more)
	}
	const failed = `, "terminalCondition": {"state": "CONDITION_FAILED", "message": "Image 'i' not found."}`
	for name, test := range map[string]struct {
		job, executions string
		age             time.Duration
		progress        spec.Progress
		cause           fault.Cause
	}{
		"only an older one":      {executions: execution("j-old", "SUCCEEDED", "", "")},
		"an older failure shows": {job: failed + `, "reconciling": true`},
		"succeeded":              {executions: execution("j-t", "SUCCEEDED", "", ""), progress: spec.Succeeded},
		"one started by hand": {
			executions: execution("j-hand", "PENDING", "", "") + "," + execution("j-t", "SUCCEEDED", "", ""),
		},
		"cancelled early": {
			executions: execution("j-t", "FAILED", "Cancelled by user.", ""),
			progress:   spec.Unsuccessful, cause: fault.HookFailed,
		},
		"broke while running": {
			executions: execution("j-t", "FAILED", "Internal error.", `, "failedCount": 1`),
			progress:   spec.Unsuccessful, cause: fault.HookFailed,
		},
		"never started": {
			executions: execution("j-t", "FAILED", "Internal error.", ""),
			progress:   spec.Unsuccessful, cause: fault.Unavailable,
		},
		"the job failed":  {job: failed, progress: spec.Unsuccessful, cause: fault.ImageMissing},
		"deleted by hand": {age: time.Hour, progress: spec.Unsuccessful, cause: fault.HookFailed},
	} {
		job, list := new(runpb.Job), new(runpb.ListExecutionsResponse)
		err := errors.Join(
			protojson.Unmarshal([]byte(`{"annotations": {"previewbot/stamp": "{\"token\": \"t\"}"}`+test.job+`}`), job),
			protojson.Unmarshal([]byte(`{"executions": [`+test.executions+`]}`), list))
		live := liveJob(spec.Ref{Name: "j"}, job)
		noteProgress(live, job, list.GetExecutions(), live.UpdatedAt.Add(test.age))
		if err != nil || live.Progress != test.progress || live.Cause != test.cause {
			t.Errorf("%s: got %+v, %v", name, live, err)
		}
	}
}

func TestStorageErrors(t *testing.T) {
	sourcesThatSay := func(code int, body string) *Sources {
		sources, err := NewSources(t.Context(), connectTo(func(w http.ResponseWriter, r *http.Request) {
			if r.Body != nil {
				_, _ = io.Copy(io.Discard, r.Body)
			}
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}))
		if err != nil {
			t.Fatal(err)
		}
		return sources
	}
	ref := spec.Ref{Name: "bucket/a/b.tar.gz"}
	missing := sourcesThatSay(404,
		`{"error": {"code": 404, "errors": [{"reason": "notFound"}], "message": "The specified bucket does not exist."}}`)
	if err := missing.Delete(t.Context(), ref); !fault.Is(err, fault.NotFound) {
		t.Errorf("delete: got %#v", err)
	}
	if _, err := missing.Put(t.Context(), ref, strings.NewReader("a")); !fault.Is(err, fault.Refused) ||
		fault.Of(err).Cause != fault.NoBuilds {
		t.Errorf("put: got %#v", err)
	}
	if err := sourcesThatSay(404, "<html>").Delete(t.Context(), ref); !fault.Is(err, fault.Transient) {
		t.Errorf("a proxy's 404: got %#v", err)
	}
	if _, err := missing.Put(t.Context(), ref, iotest.ErrReader(iotest.ErrTimeout)); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("unreadable content: got %#v", err)
	}
}

func TestAwaitPollsABuildModestly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ends, polls := time.Now().Add(10*time.Minute), 0
		builds, err := NewBuilds(t.Context(), connectTo(func(w http.ResponseWriter, _ *http.Request) {
			if polls++; polls == 3 {
				refuse(w, 503, "UNAVAILABLE", "later")
			} else {
				fmt.Fprintf(w, `{"id": "b", "status": %q}`,
					map[bool]string{true: "WORKING", false: "FAILURE"}[time.Now().Before(ends)])
			}
		}))
		if err == nil {
			err = (&Clients{Builds: builds}).Await(t.Context(), "projects/p/locations/l/builds/b")
		}
		if late := time.Since(ends); err != nil || late < 0 || late > 10*time.Second || polls > 80 {
			t.Errorf("got %v, %v after the end, in %d polls", err, late, polls)
		}
	})
}

func TestAnExecutionTookFromItsStartToItsCompletion(t *testing.T) {
	at := func(second int64) *timestamppb.Timestamp { return &timestamppb.Timestamp{Seconds: second} }
	for execution, want := range map[*runpb.Execution]time.Duration{
		{Name: "j-t", CreateTime: at(1), StartTime: at(10), CompletionTime: at(13)}: 3 * time.Second,
		{Name: "j-t", StartTime: at(10)}:                                            0,
		{Name: "j-t", CompletionTime: at(13)}:                                       0,
		{Name: "j-old", StartTime: at(10), CompletionTime: at(13)}:                  0,
	} {
		live := &spec.LiveJob{Ref: spec.Ref{Name: "j"}, Stamp: spec.JobStamp{RunID: "t"}}
		if noteProgress(live, nil, []*runpb.Execution{execution}, time.Time{}); live.Took != want {
			t.Errorf("%v took %v, want %v", execution, live.Took, want)
		}
	}
}
