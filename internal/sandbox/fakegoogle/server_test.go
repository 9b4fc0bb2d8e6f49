package fakegoogle_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	run "cloud.google.com/go/run/apiv2"
	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const (
	parent      = "projects/p/locations/us-central1"
	serviceName = parent + "/services/app"
)

// cloud is a server with Google's own client connected to it.
type cloud struct {
	*fakegoogle.Server
	t      *testing.T
	client *run.ServicesClient
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T) *cloud {
	t.Parallel()
	server := must(fakegoogle.Start(t.Context(),
		fakegoogle.Project{ID: "p", Number: "123", Region: "us-central1"}, wire.NewTap()))
	t.Cleanup(func() { server.Close() })
	client := must(run.NewServicesRESTClient(t.Context(), option.WithEndpoint("http://"+server.Host()),
		option.WithHTTPClient(&http.Client{Transport: &http.Transport{}})))
	return &cloud{server, t, client}
}

// service pushes an image and returns a minimal service that runs the image.
func (c *cloud) service(tag string, image fakegoogle.Image) *runpb.Service {
	ref := "us-docker.pkg.dev/p/app:" + tag
	must(c.PushImage(ref, image))
	return &runpb.Service{
		InvokerIamDisabled: true, Template: &runpb.RevisionTemplate{Containers: []*runpb.Container{{Image: ref}}},
	}
}

func (c *cloud) create(s *runpb.Service) (*run.CreateServiceOperation, error) {
	return c.client.CreateService(c.t.Context(), &runpb.CreateServiceRequest{Parent: parent, ServiceId: "app", Service: s})
}

func (c *cloud) update(s *runpb.Service) (*run.UpdateServiceOperation, error) {
	s.Name = serviceName
	return c.client.UpdateService(c.t.Context(), &runpb.UpdateServiceRequest{Service: s})
}

func (c *cloud) get() (*runpb.Service, error) {
	return c.client.GetService(c.t.Context(), &runpb.GetServiceRequest{Name: serviceName})
}

// wait returns the code with which an operation ends.
func (c *cloud) wait(op interface{ Name() string }) codes.Code {
	done := must(c.client.WaitOperation(c.t.Context(), &longrunningpb.WaitOperationRequest{Name: op.Name()}))
	return codes.Code(done.GetError().GetCode())
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func checkRefusal(t *testing.T, err error, status int, text string) {
	t.Helper()
	var refusal *googleapi.Error
	if !errors.As(err, &refusal) || refusal.Code != status || !strings.Contains(refusal.Body, text) {
		t.Errorf("got %v, want %d with %q", err, status, text)
	}
}

// moment is a snapshot of a service's progress, as the API shows it.
type moment struct {
	Generation, Observed int64
	Terminal             runpb.Condition_State
	// Created and Ready are the numbers of the latest revisions.
	Created, Ready string
	HasAddress     bool
}

func (c *cloud) moment() moment {
	s := must(c.get())
	number := func(revision string) string {
		_, rest, _ := strings.Cut(revision, "/revisions/app-0000")
		n, _, _ := strings.Cut(rest, "-")
		return n
	}
	return moment{s.GetGeneration(), s.GetObservedGeneration(), s.GetTerminalCondition().GetState(),
		number(s.GetLatestCreatedRevision()), number(s.GetLatestReadyRevision()), s.GetUri() != "" || s.GetIngress() != 0}
}

func TestLifeOfAService(t *testing.T) {
	const (
		pending   = runpb.Condition_CONDITION_PENDING
		failed    = runpb.Condition_CONDITION_FAILED
		succeeded = runpb.Condition_CONDITION_SUCCEEDED
	)
	c := start(t)
	broken := c.service("broken", fakegoogle.Image{Outcome: fakegoogle.FailsProbe})
	good := c.service("good", fakegoogle.Image{})

	release := c.HoldRollouts()
	created := must(c.create(broken))
	check(t, "create accepted", c.moment(), moment{1, 0, pending, "", "", false})
	release()
	check(t, "the failed create's operation", c.wait(created), codes.FailedPrecondition)
	check(t, "create failed", c.moment(), moment{1, 1, failed, "1", "", false})
	_, err := c.create(good)
	checkRefusal(t, err, 409, "ALREADY_EXISTS")

	stale := must(c.get()).GetEtag()
	check(t, "the update's operation", c.wait(must(c.update(good))), codes.OK)
	c.wait(must(c.update(good)))
	check(t, "an unchanged template", c.moment(), moment{3, 3, succeeded, "2", "2", true})
	good.Etag = stale
	_, err = c.update(good)
	checkRefusal(t, err, 409, "ABORTED")

	c.Switch(func(s *fakegoogle.Switches) { s.ObservedStaysBehind, s.StartupFailsAsInternal = true, true })
	release = c.HoldRollouts()
	updated := must(c.update(broken))
	check(t, "update accepted", c.moment(), moment{4, 3, pending, "2", "2", true})
	release()
	check(t, "the failed update's operation", c.wait(updated), codes.Internal)
	check(t, "update failed", c.moment(), moment{4, 3, failed, "3", "2", true})

	c.wait(must(c.client.DeleteService(t.Context(), &runpb.DeleteServiceRequest{Name: serviceName})))
	_, err = c.get()
	checkRefusal(t, err, 404, "does not exist")
}

func TestRefusals(t *testing.T) {
	c := start(t)
	c.SetActAs("new@p.iam.gserviceaccount.com", false)
	resources := func(cpu, memory string, idle bool) *runpb.ResourceRequirements {
		return &runpb.ResourceRequirements{Limits: map[string]string{"cpu": cpu, "memory": memory}, CpuIdle: idle}
	}
	for _, test := range []struct {
		change func(*runpb.Service, *runpb.Container)
		status int
		text   string
	}{
		{func(s *runpb.Service, _ *runpb.Container) { s.Name = serviceName }, 400, "must be empty"},
		{func(s *runpb.Service, _ *runpb.Container) { s.Labels = map[string]string{"repo": "acme/shop"} }, 400, "label"},
		{func(s *runpb.Service, _ *runpb.Container) {
			s.Template.ServiceAccount = "new@p.iam.gserviceaccount.com"
		}, 403, "actAs"},
		{func(_ *runpb.Service, c *runpb.Container) { c.Env = []*runpb.EnvVar{{Name: "PORT"}} }, 400, "reserved env names"},
		{func(_ *runpb.Service, c *runpb.Container) { c.Image = "quay.io/acme/app" }, 400, "Expected an image path"},
		{
			func(_ *runpb.Service, c *runpb.Container) { c.Resources = resources("1000m", "5Gi", true) },
			400,
			"between 128Mi and 4Gi",
		},
		{
			func(_ *runpb.Service, c *runpb.Container) { c.Resources = resources("1", "256Mi", false) }, 400, "always allocated",
		},
	} {
		s := c.service("good", fakegoogle.Image{})
		test.change(s, s.GetTemplate().GetContainers()[0])
		_, err := c.create(s)
		checkRefusal(t, err, test.status, test.text)
	}
	check(t, "services left behind", len(c.ServiceIDs()), 0)
}

func TestPolicies(t *testing.T) {
	c := start(t)
	c.Switch(func(s *fakegoogle.Switches) { s.DomainRestricted = true })
	empty := must(c.client.GetIamPolicy(t.Context(), &iampb.GetIamPolicyRequest{Resource: serviceName}))
	grant := func(member string) error {
		policy := &iampb.Policy{
			Etag: empty.GetEtag(), Bindings: []*iampb.Binding{{Role: "roles/run.invoker", Members: []string{member}}},
		}
		_, err := c.client.SetIamPolicy(t.Context(), &iampb.SetIamPolicyRequest{Resource: serviceName, Policy: policy})
		return err
	}
	checkRefusal(t, grant("user:a@acme.dev"), 404, "does not exist")
	must(c.create(c.service("good", fakegoogle.Image{})))
	checkRefusal(t, grant("allUsers"), 400, "permitted customer")
	check(t, "a grant", grant("user:a@acme.dev"), nil)
	checkRefusal(t, grant("user:b@acme.dev"), 409, "concurrent policy changes")
	check(t, "the invokers", c.Invokers("app"), []string{"user:a@acme.dev"})
}

func TestRegistry(t *testing.T) {
	c := start(t)
	digest := must(c.PushImage("ghcr.io/acme/app:v1", fakegoogle.Image{}))
	get := func(tag string) (*remote.Descriptor, error) {
		return remote.Get(must(name.NewTag(c.Host()+"/acme/app:"+tag, name.Insecure)),
			remote.WithTransport(&http.Transport{}))
	}
	check(t, "the digest", must(get("v1")).Digest.String(), digest)
	if _, err := get("v2"); err == nil || !strings.Contains(err.Error(), "MANIFEST_UNKNOWN") {
		t.Errorf("a missing tag: got %v", err)
	}
}
