// Package caller reaches Google in each way that the analysis must find.
package caller

import (
	"context"
	"net/http"

	"cloud.google.com/go/iam/apiv1/iampb"
	run "cloud.google.com/go/run/apiv2"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/logging/v2"
)

type policies interface {
	GetIamPolicy(context.Context, *iampb.GetIamPolicyRequest, ...gax.CallOption) (*iampb.Policy, error)
}

func calls(ctx context.Context, jobs *run.JobsClient, op *run.DeleteServiceOperation, entries *logging.EntriesService) {
	jobs.RunJob(ctx, nil)
	_ = jobs.ListJobs
	policies(jobs).GetIamPolicy(ctx, nil)
	op.Wait(ctx)
	entries.Write(nil).Context(ctx).Do()
	remote.Delete(nil, remote.WithContext(ctx))
	http.DefaultClient.Do(nil)

	// These send nothing.
	op.Name()
	jobs.Close()
}
