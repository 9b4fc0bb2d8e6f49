package fakegoogle_test

import (
	"net/http"
	"testing"
	"time"

	admin "cloud.google.com/go/iam/admin/apiv1"
	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/run/apiv2/runpb"
	secretmanager "cloud.google.com/go/secretmanager/apiv1"
	"github.com/google/go-cmp/cmp"
	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

const (
	email       = "preview@p.iam.gserviceaccount.com"
	accountName = "projects/p/serviceAccounts/" + email
	secretName  = "projects/p/secrets/db"
)

// identities is a cloud with IAM's and Secret Manager's clients, and one secret.
type identities struct {
	*cloud
	iam     *admin.IamClient
	secrets *secretmanager.Client
}

func startIdentities(t *testing.T) *identities {
	c := &identities{cloud: start(t)}
	c.iam = must(admin.NewIamClient(t.Context(), option.WithEndpoint(c.Host()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithGRPCDialOption(grpc.WithNoProxy())))
	t.Cleanup(func() { c.iam.Close() })
	c.secrets = must(secretmanager.NewRESTClient(t.Context(), option.WithEndpoint("http://"+c.Host()),
		option.WithHTTPClient(&http.Client{Transport: &http.Transport{}})))
	c.AddSecret("db", "hush")
	return c
}

func (c *identities) behave(switches fakegoogle.AccountSwitches) {
	c.Switch(func(s *fakegoogle.Switches) { s.Accounts = switches })
}

func (c *identities) createAccount(id string) (*adminpb.ServiceAccount, error) {
	return c.iam.CreateServiceAccount(c.t.Context(),
		&adminpb.CreateServiceAccountRequest{Name: "projects/p", AccountId: id})
}

func (c *identities) getAccount() (*adminpb.ServiceAccount, error) {
	return c.iam.GetServiceAccount(c.t.Context(), &adminpb.GetServiceAccountRequest{Name: accountName})
}

func (c *identities) listed() (emails []string) {
	request := &adminpb.ListServiceAccountsRequest{Name: "projects/p", PageSize: 1}
	for account, err := range c.iam.ListServiceAccounts(c.t.Context(), request).All() {
		emails = append(emails, must(account, err).GetEmail())
	}
	return emails
}

func (c *identities) grant() (*iampb.Policy, error) {
	policy := must(c.secrets.GetIamPolicy(c.t.Context(), &iampb.GetIamPolicyRequest{Resource: secretName}))
	policy.Bindings = []*iampb.Binding{
		{Role: "roles/secretmanager.secretAccessor", Members: []string{"serviceAccount:" + email}},
	}
	return c.secrets.SetIamPolicy(c.t.Context(), &iampb.SetIamPolicyRequest{Resource: secretName, Policy: policy})
}

// deploy rolls out a new revision that runs as the account and needs the secret.
func (c *identities) deploy() (*runpb.Service, error) {
	service := c.service("v1", fakegoogle.Image{})
	service.Name, service.Template.ServiceAccount = serviceName, email
	source := &runpb.EnvVarSource{SecretKeyRef: &runpb.SecretKeySelector{Secret: "db", Version: "latest"}}
	service.Template.Containers[0].Env = []*runpb.EnvVar{
		{Name: "DB", Values: &runpb.EnvVar_ValueSource{ValueSource: source}},
	}
	op, err := c.client.UpdateService(c.t.Context(), &runpb.UpdateServiceRequest{
		Service: service, AllowMissing: true, ForceNewRevision: true,
	})
	if err != nil {
		return nil, err
	}
	return op.Wait(c.t.Context())
}

func errOf[T any](_ T, err error) error { return err }

func (c *identities) checkCode(what string, err error, want codes.Code) {
	c.t.Helper()
	if got := status.Code(err); got != want {
		c.t.Errorf("%s: %v (%v), want %v", what, got, err, want)
	}
}

func (c *identities) checkList(what string, got []string, want ...string) {
	c.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestNewAccountIsHiddenYetTaken(t *testing.T) {
	c := startIdentities(t)
	c.behave(fakegoogle.AccountSwitches{HiddenFor: time.Hour, ActAsDelay: time.Hour})
	must(c.createAccount("preview"))
	c.checkCode("get", errOf(c.getAccount()), codes.NotFound)
	c.checkCode("create again", errOf(c.createAccount("preview")), codes.AlreadyExists)
	c.checkCode("grant", errOf(c.grant()), codes.InvalidArgument)
	c.checkCode("deploy", errOf(c.deploy()), codes.PermissionDenied)
	c.checkList("the listing", c.listed())

	c.behave(fakegoogle.AccountSwitches{HiddenFor: time.Hour, MissingIsForbidden: true})
	c.checkCode("get, where missing is forbidden", errOf(c.getAccount()), codes.PermissionDenied)

	c.behave(fakegoogle.AccountSwitches{})
	must(c.createAccount("second"))
	c.checkCode("get, later", errOf(c.getAccount()), codes.OK)
	c.checkList("the listing, later", c.listed(), email, "second@p.iam.gserviceaccount.com")
}

func TestAccountLimits(t *testing.T) {
	c := startIdentities(t)
	c.checkCode("a short id", errOf(c.createAccount("short")), codes.InvalidArgument)
	must(c.createAccount("preview"))
	c.behave(fakegoogle.AccountSwitches{Quota: 1})
	c.checkCode("over the quota", errOf(c.createAccount("second")), codes.ResourceExhausted)
	c.behave(fakegoogle.AccountSwitches{Quota: 1, QuotaIsPrecondition: true})
	c.checkCode("over the quota, as a precondition", errOf(c.createAccount("second")), codes.FailedPrecondition)

	c.behave(fakegoogle.AccountSwitches{Rate: 1, RateWindow: time.Hour})
	refusal, ok := apierror.FromError(errOf(c.createAccount("second")))
	if !ok || refusal.Details().RetryInfo.GetRetryDelay().AsDuration() != time.Hour {
		t.Errorf("over the rate: %v, want a refusal that names the window", refusal)
	}
}

func TestGrantMustSpreadAndDiesWithItsAccount(t *testing.T) {
	c := startIdentities(t)
	uid := must(c.createAccount("preview")).GetUniqueId()
	c.behave(fakegoogle.AccountSwitches{GrantDelay: time.Hour})
	must(c.grant())
	c.checkCode("before the grant has spread", errOf(c.deploy()), codes.FailedPrecondition)
	c.behave(fakegoogle.AccountSwitches{})
	c.checkCode("after", errOf(c.deploy()), codes.OK)

	byUID := &adminpb.DeleteServiceAccountRequest{Name: "projects/p/serviceAccounts/" + uid}
	c.checkCode("delete", c.iam.DeleteServiceAccount(t.Context(), byUID), codes.OK)
	must(c.createAccount("preview"))
	c.checkCode("delete by the old id", c.iam.DeleteServiceAccount(t.Context(), byUID), codes.NotFound)
	c.checkList("the readers", c.SecretReaders("db"), "deleted:serviceAccount:"+email+"?uid="+uid)
	c.checkCode("as the new account", errOf(c.deploy()), codes.FailedPrecondition)
}
