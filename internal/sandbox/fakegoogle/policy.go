package fakegoogle

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/iam/apiv1/iampb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	allUsers    = "allUsers"
	invokerRole = "roles/run.invoker"
	viewerRole  = "roles/iap.httpsResourceAccessor"
)

var memberPattern = regexp.MustCompile(
	`^(allUsers|allAuthenticatedUsers|(user|group|serviceAccount|domain|principal|principalSet|deleted):.+)$`)

// Invokers returns the sorted members who may call a service.
func (s *Server) Invokers(id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members(s.serviceName(s.project.Region, id), invokerRole)
}

// IAPViewers returns the sorted members whom IAP lets through to a service.
func (s *Server) IAPViewers(id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members(iapResource(s.project.Region, id), viewerRole)
}

func iapResource(region, id string) string { return "iap_web/cloud_run-" + region + "/services/" + id }

func (s *Server) members(resource, role string) []string {
	var members []string
	for _, binding := range s.policy(resource).GetBindings() {
		if binding.GetRole() == role {
			members = append(members, binding.GetMembers()...)
		}
	}
	slices.Sort(members)
	return members
}

// policy returns a resource's policy. The etag is "ACAB" until the policy is first set, even
// if the resource does not exist.
func (s *Server) policy(resource string) *iampb.Policy {
	if p := s.policies[resource]; p != nil {
		return p
	}
	return &iampb.Policy{Etag: []byte{0x00, 0x20, 0x01}}
}

func (s *Server) getRunPolicy(r request) (*iampb.Policy, error) {
	return s.policy(s.serviceName(r.region, r.id)), nil
}

func (s *Server) getIAPPolicy(r request) (*iampb.Policy, error) {
	return s.policy(iapResource(r.region, r.id)), nil
}

func (s *Server) setRunPolicy(r request) (*iampb.Policy, error) {
	return s.setServicePolicy(r, s.serviceName(r.region, r.id))
}

func (s *Server) setIAPPolicy(r request) (*iampb.Policy, error) {
	return s.setServicePolicy(r, iapResource(r.region, r.id))
}

func (s *Server) setServicePolicy(r request, resource string) (*iampb.Policy, error) {
	if _, err := s.serviceOf(r); err != nil {
		return nil, err
	}
	return s.setPolicy(r, resource)
}

func (s *Server) setPolicy(r request, resource string) (*iampb.Policy, error) {
	in := new(iampb.SetIamPolicyRequest)
	if err := r.decode(in); err != nil {
		return nil, err
	}
	p := in.GetPolicy()
	if p == nil {
		return nil, invalid("The request has no policy.")
	}
	if len(p.GetEtag()) > 0 && !bytes.Equal(p.GetEtag(), s.policy(resource).GetEtag()) {
		return nil, status.Error(codes.Aborted,
			"There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.")
	}
	p.Bindings = slices.DeleteFunc(p.GetBindings(), func(b *iampb.Binding) bool { return len(b.GetMembers()) == 0 })
	p.Version = 1
	for _, binding := range p.GetBindings() {
		if err := s.checkMembers(binding.GetMembers()); err != nil {
			return nil, err
		}
		slices.Sort(binding.GetMembers())
		if binding.GetCondition() != nil {
			p.Version = 3
		}
	}
	s.storePolicy(resource, p)
	return p, nil
}

func (s *Server) storePolicy(resource string, p *iampb.Policy) {
	p.Etag = strconv.AppendInt(nil, s.nextVersion(), 36)
	s.policies[resource] = p
}

func (s *Server) checkMembers(members []string) error {
	for _, member := range members {
		if !memberPattern.MatchString(member) {
			return invalid("The member %s is of an unknown type. Please set a valid type prefix for the member.", member)
		}
		email, ok := strings.CutPrefix(member, accountMember)
		if ok && s.accountUnusable(email, s.switches.Accounts.HiddenFor) {
			return invalid("Service account %s does not exist.", email)
		}
		if member == allUsers && s.switches.DomainRestricted {
			return status.Error(codes.FailedPrecondition,
				"One or more users named in the policy do not belong to a permitted customer,  perhaps due to an "+
					"organization policy.")
		}
	}
	return nil
}
