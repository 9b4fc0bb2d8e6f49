package fakegoogle

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const accessorRole = "roles/secretmanager.secretAccessor"

type secret struct {
	// created is nil unless the secret was made through the API.
	created *secretmanagerpb.Secret
	value   string
	// versions are those added through the API, oldest first.
	versions [][]byte
	// everyVersion makes every version of the secret return value.
	everyVersion bool
	// granted maps each member that may read the secret to the time of its grant.
	granted map[string]time.Time
}

func secretResource(name string) string { return "secrets/" + name }

// AddSecret stores a secret. The given service accounts can read any version of it immediately.
func (s *Server) AddSecret(name, value string, readers ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets[name] = &secret{value: value, granted: map[string]time.Time{}}
	delete(s.policies, secretResource(name))
	for _, reader := range readers {
		s.addSecretReader(name, accountMember+reader)
	}
}

// SetSecret gives every version of a secret the same value, and adds readers.
func (s *Server) SetSecret(name, value string, readers ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secrets[name] == nil {
		s.secrets[name] = &secret{everyVersion: true, granted: map[string]time.Time{}}
	}
	s.secrets[name].value = value
	for _, reader := range readers {
		if _, granted := s.secrets[name].granted[accountMember+reader]; !granted {
			s.addSecretReader(name, accountMember+reader)
		}
	}
}

// AddSecretReader grants a member access to an existing secret, with immediate effect. It changes the
// policy's etag, so a write that is based on an earlier read gets a conflict.
func (s *Server) AddSecretReader(name, member string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addSecretReader(name, member)
}

func (s *Server) addSecretReader(name, member string) {
	policy := proto.CloneOf(s.policy(secretResource(name)))
	i := slices.IndexFunc(policy.GetBindings(), func(b *iampb.Binding) bool {
		return b.GetRole() == accessorRole && b.GetCondition() == nil
	})
	if i < 0 {
		i, policy.Bindings = len(policy.GetBindings()), append(policy.Bindings, &iampb.Binding{Role: accessorRole})
	}
	policy.Bindings[i].Members = append(policy.Bindings[i].Members, member)
	s.storePolicy(secretResource(name), policy)
	s.secrets[name].granted[member] = time.Time{}
}

// SecretReaders returns the sorted members who may read a secret. It includes the bindings of deleted accounts.
func (s *Server) SecretReaders(name string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members(secretResource(name), accessorRole)
}

// canRead reports whether an account has a grant that has taken effect.
func (s *Server) canRead(name, account string) bool {
	if prefix := s.secretPrefixes[account]; prefix != "" && strings.HasPrefix(name, prefix) {
		return true
	}
	since, granted := s.secrets[name].granted[accountMember+account]
	return granted && time.Since(since) >= s.switches.Accounts.GrantDelay
}

func (s *Server) secretName(id string) string {
	return "projects/" + s.project.Number + "/" + secretResource(id)
}

func (s *Server) listSecrets(r request) (*secretmanagerpb.ListSecretsResponse, error) {
	size, _ := strconv.Atoi(r.Query.Get("pageSize"))
	size = min(cmp.Or(max(size, 0), 25000), cmp.Or(s.switches.MaxPageSize, 25000))
	ids, err := s.filterSecrets(r.Query.Get("filter"))
	if err != nil {
		return nil, err
	}
	ids, next := pageOf(ids, r.Query.Get("pageToken"), size)
	page := &secretmanagerpb.ListSecretsResponse{NextPageToken: next}
	for _, id := range ids {
		page.Secrets = append(page.Secrets, s.secretState(id))
	}
	return page, nil
}

func (s *Server) getSecretPolicy(r request) (*iampb.Policy, error) {
	if s.secrets[r.id] == nil {
		return nil, status.Errorf(codes.NotFound, "Secret [%s] not found.", s.secretName(r.id))
	}
	return s.policy(secretResource(r.id)), nil
}

func (s *Server) setSecretPolicy(r request) (*iampb.Policy, error) {
	if _, err := s.getSecretPolicy(r); err != nil {
		return nil, err
	}
	policy, err := s.setPolicy(r, secretResource(r.id))
	if err != nil {
		return nil, err
	}
	granted, readers := s.secrets[r.id].granted, s.members(secretResource(r.id), accessorRole)
	maps.DeleteFunc(granted, func(member string, _ time.Time) bool { return !slices.Contains(readers, member) })
	for _, member := range readers {
		if _, had := granted[member]; !had {
			granted[member] = time.Now()
		}
	}
	return policy, nil
}
