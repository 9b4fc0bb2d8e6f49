package fakegoogle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/iam/admin/apiv1/adminpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

const accountMember = "serviceAccount:"

var (
	accountID   = regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]$`)
	accountName = regexp.MustCompile(`^projects/([^/]+)/serviceAccounts/([^/]+)$`)
)

// AccountSwitches choose how service accounts and their grants behave.
type AccountSwitches struct {
	// HiddenFor is how long a new account cannot be read, listed, deleted or named in a policy.
	// During that time, creating the account again still gives a conflict.
	HiddenFor time.Duration
	// MissingIsForbidden returns 403 instead of 404 for a missing or hidden account.
	MissingIsForbidden bool
	// ActAsDelay is how long Cloud Run refuses to deploy as a new account.
	ActAsDelay time.Duration
	// GrantDelay is how long a grant on a secret takes to reach Cloud Run.
	GrantDelay time.Duration
	// HoldInvokerGrants stops invoker grants to service accounts from taking effect.
	HoldInvokerGrants bool
	// Rate, if it is not zero, is how many accounts may be created in a RateWindow. The default window is one minute.
	Rate       int
	RateWindow time.Duration
	// Quota is how many accounts may exist, if it is not zero.
	Quota int
	// QuotaIsPrecondition returns 400 instead of 429 when the quota is exceeded.
	QuotaIsPrecondition bool
}

// account is a service account that was created through this server. Any other email address is
// treated as an account that has always existed, but is not listed.
type account struct {
	state   *adminpb.ServiceAccount
	created time.Time
	deleted bool
}

// usable reports whether the account exists and is at least as old as delay.
func (a *account) usable(delay time.Duration) bool {
	return !a.deleted && time.Since(a.created) >= delay
}

// Accounts returns the sorted addresses of the service accounts, hidden or not.
func (s *Server) Accounts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accountsOlderThan(0)
}

// Account returns a copy of a service account, or nil if there is none.
func (s *Server) Account(email string) *adminpb.ServiceAccount {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.accounts[email]; a != nil && !a.deleted {
		return proto.CloneOf(a.state)
	}
	return nil
}

// DeleteAccount deletes a service account, as a person in the console would.
func (s *Server) DeleteAccount(email string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[email]
	if a == nil || a.deleted {
		return fmt.Errorf("there is no account %s", email)
	}
	s.eraseAccount(a)
	return nil
}

func (s *Server) accountsOlderThan(age time.Duration) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.accounts)), func(email string) bool {
		return !s.accounts[email].usable(age)
	})
}

// accountUnusable reports whether an account is deleted, or younger than delay.
func (s *Server) accountUnusable(email string, delay time.Duration) bool {
	a := s.accounts[email]
	return a != nil && !a.usable(delay)
}

func (s *Server) createAccount(r request) (*adminpb.ServiceAccount, error) {
	in := new(adminpb.CreateServiceAccountRequest)
	if err := r.decode(in); err != nil {
		return nil, err
	}
	if err := s.checkProject(strings.TrimPrefix(in.GetName(), "projects/")); err != nil {
		return nil, err
	}
	id, want := in.GetAccountId(), in.GetServiceAccount()
	email := id + "@" + s.project.ID + ".iam.gserviceaccount.com"
	switch existing := s.accounts[email]; {
	case !accountID.MatchString(id):
		return nil, invalid("The account ID %q must have 6 to 30 lowercase letters, digits and hyphens.", id)
	case len(want.GetDisplayName()) > 100 || len(want.GetDescription()) > 256:
		return nil, invalid("The display name may have 100 bytes, and the description 256.")
	case existing != nil && !existing.deleted:
		return nil, status.Errorf(codes.AlreadyExists, "Service account %s already exists within project projects/%s.",
			id, s.project.ID)
	}
	if err := cmp.Or(s.checkAccountQuota(), s.checkAccountRate()); err != nil {
		return nil, err
	}
	uid := "10000" + strconv.FormatInt(s.nextVersion(), 10)
	a := &account{created: time.Now(), state: &adminpb.ServiceAccount{
		Name: "projects/" + s.project.ID + "/serviceAccounts/" + email, ProjectId: s.project.ID, Email: email,
		UniqueId: uid, Oauth2ClientId: uid, DisplayName: want.GetDisplayName(), Description: want.GetDescription(),
	}}
	s.accounts[email], s.accountCreates = a, append(s.accountCreates, a.created)
	return a.state, nil
}

func (s *Server) checkAccountQuota() error {
	const message = "Maximum number of service accounts on project reached."
	switch limits := s.switches.Accounts; {
	case limits.Quota == 0 || len(s.accountsOlderThan(0)) < limits.Quota:
		return nil
	case limits.QuotaIsPrecondition:
		return status.Error(codes.FailedPrecondition, message)
	default:
		return status.Error(codes.ResourceExhausted, message)
	}
}

func (s *Server) checkAccountRate() error {
	rate, window := s.switches.Accounts.Rate, cmp.Or(s.switches.Accounts.RateWindow, time.Minute)
	if n := len(s.accountCreates); rate == 0 || n < rate || time.Since(s.accountCreates[n-rate]) >= window {
		return nil
	}
	refusal, err := status.Newf(codes.ResourceExhausted,
		"A quota has been reached for project number %s: Service accounts created per minute per project.", s.project.Number).
		WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(window)})
	return cmp.Or(err, refusal.Err())
}

// accountNamed finds a visible account by its email address or its unique id.
func (s *Server) accountNamed(name, verb string) (*account, error) {
	parts := accountName.FindStringSubmatch(name)
	if parts == nil {
		return nil, invalid("%q is not the name of a service account.", name)
	}
	if err := s.checkProject(parts[1]); err != nil && parts[1] != "-" {
		return nil, err
	}
	for email, a := range s.accounts {
		if (email == parts[2] || a.state.GetUniqueId() == parts[2]) && a.usable(s.switches.Accounts.HiddenFor) {
			return a, nil
		}
	}
	if s.switches.Accounts.MissingIsForbidden || parts[1] == "-" {
		return nil, status.Errorf(codes.PermissionDenied,
			"Permission 'iam.serviceAccounts.%s' denied on resource (or it may not exist).", verb)
	}
	return nil, status.Error(codes.NotFound, "Unknown service account")
}

func (s *Server) getAccount(r request) (*adminpb.ServiceAccount, error) {
	in := new(adminpb.GetServiceAccountRequest)
	if err := r.decode(in); err != nil {
		return nil, err
	}
	a, err := s.accountNamed(in.GetName(), "get")
	if err != nil {
		return nil, err
	}
	return a.state, nil
}

func (s *Server) listAccounts(r request) (*adminpb.ListServiceAccountsResponse, error) {
	in := new(adminpb.ListServiceAccountsRequest)
	if err := r.decode(in); err != nil {
		return nil, err
	}
	if err := s.checkProject(strings.TrimPrefix(in.GetName(), "projects/")); err != nil {
		return nil, err
	}
	size := min(cmp.Or(max(int(in.GetPageSize()), 0), 20), cmp.Or(s.switches.MaxPageSize, 100))
	emails, next := pageOf(s.accountsOlderThan(s.switches.Accounts.HiddenFor), in.GetPageToken(), size)
	page := &adminpb.ListServiceAccountsResponse{NextPageToken: next}
	for _, email := range emails {
		page.Accounts = append(page.Accounts, s.accounts[email].state)
	}
	return page, nil
}

// pageOf returns one page of the sorted names, starting at token, and the token of the next page.
func pageOf(names []string, token string, size int) (page []string, next string) {
	start, _ := slices.BinarySearch(names, token)
	if page = names[start:]; len(page) > size {
		return page[:size], page[size]
	}
	return page, ""
}

func (s *Server) deleteAccount(r request) (*emptypb.Empty, error) {
	in := new(adminpb.DeleteServiceAccountRequest)
	if err := r.decode(in); err != nil {
		return nil, err
	}
	a, err := s.accountNamed(in.GetName(), "delete")
	if err != nil {
		return nil, err
	}
	s.eraseAccount(a)
	return new(emptypb.Empty), nil
}

// eraseAccount deletes an account. Its bindings remain, under a member name that does not
// match a later account with the same email address.
func (s *Server) eraseAccount(a *account) {
	a.deleted = true
	member := accountMember + a.state.GetEmail()
	for _, policy := range s.policies {
		for _, binding := range policy.GetBindings() {
			if i := slices.Index(binding.GetMembers(), member); i >= 0 {
				binding.Members[i] = "deleted:" + member + "?uid=" + a.state.GetUniqueId()
			}
		}
	}
	for _, secret := range s.secrets {
		delete(secret.granted, member)
	}
}
