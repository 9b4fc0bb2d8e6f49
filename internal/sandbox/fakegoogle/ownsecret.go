package fakegoogle

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods that make, read and delete a secret.
const (
	CreateSecret wire.Op = "secretmanager.secrets.create"
	GetSecret    wire.Op = "secretmanager.secrets.get"
	DeleteSecret wire.Op = "secretmanager.secrets.delete"
)

var (
	secretID         = regexp.MustCompile(`^[-\w]{1,255}$`)
	secretLabelKey   = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}$`)
	secretLabelValue = regexp.MustCompile(`^[-_a-z0-9]{0,63}$`)
	hasLabelFilter   = regexp.MustCompile(`^labels\.([-_a-z0-9]+):\*$`)
)

// GrantSecretPrefix lets an account read every secret whose name has a prefix, as a conditional binding on the
// project does. An account has at most one such grant, and an empty prefix withdraws it.
func (s *Server) GrantSecretPrefix(account, prefix string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secretPrefixes[account] = prefix
}

// CanReadSecret reports whether a secret exists and an account may read it.
func (s *Server) CanReadSecret(name, account string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secrets[name] != nil && s.canRead(name, account)
}

// CreatedSecrets returns the sorted names of the existing secrets that were made through the API.
func (s *Server) CreatedSecrets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Sorted(maps.Keys(s.secrets))
	return slices.DeleteFunc(names, func(name string) bool { return s.secrets[name].created == nil })
}

// RemoveSecret deletes a secret, as a person would.
func (s *Server) RemoveSecret(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeSecret(name)
}

func (s *Server) removeSecret(name string) {
	delete(s.secrets, name)
	delete(s.policies, secretResource(name))
}

func (s *Server) secretState(id string) *secretmanagerpb.Secret {
	if created := s.secrets[id].created; created != nil {
		return created
	}
	return &secretmanagerpb.Secret{Name: s.secretName(id), Etag: `"1"`, CreateTime: timestamppb.New(time.Unix(1, 0))}
}

// filterSecrets understands only the filter that asks whether a label is present.
func (s *Server) filterSecrets(filter string) ([]string, error) {
	ids := slices.Sorted(maps.Keys(s.secrets))
	if filter == "" {
		return ids, nil
	}
	parts := hasLabelFilter.FindStringSubmatch(filter)
	if parts == nil {
		return nil, status.Errorf(codes.Unimplemented, "The sandbox has no filter %q.", filter)
	}
	return slices.DeleteFunc(ids, func(id string) bool {
		_, has := s.secretState(id).GetLabels()[parts[1]]
		return !has
	}), nil
}

func (s *Server) createSecret(r request) (*secretmanagerpb.Secret, error) {
	id, state := r.Query.Get("secretId"), new(secretmanagerpb.Secret)
	if err := r.decode(state); err != nil {
		return nil, err
	}
	if err := s.validateSecret(id, state); err != nil {
		return nil, err
	}
	if s.secrets[id] != nil {
		return nil, status.Errorf(codes.AlreadyExists, "Secret [%s] already exists.", s.secretName(id))
	}
	s.version = max(s.version+1, time.Now().UnixMicro())
	state.Name, state.Etag = s.secretName(id), fmt.Sprintf(`"%x"`, s.version)
	state.CreateTime = timestamppb.New(time.UnixMicro(s.version))
	s.secrets[id] = &secret{created: state, granted: map[string]time.Time{}}
	return state, nil
}

func (s *Server) validateSecret(id string, state *secretmanagerpb.Secret) error {
	if !secretID.MatchString(id) {
		return invalid("The secret ID %q is not valid.", id)
	}
	for key, value := range state.GetLabels() {
		if !secretLabelKey.MatchString(key) || !secretLabelValue.MatchString(value) {
			return invalid("The label %s=%s is not valid.", key, value)
		}
	}
	var locations []string
	for _, replica := range state.GetReplication().GetUserManaged().GetReplicas() {
		locations = append(locations, replica.GetLocation())
	}
	if state.GetReplication().GetAutomatic() != nil {
		locations = []string{"global"}
	}
	switch where := strings.Join(locations, ", "); {
	case where == "":
		return invalid("A secret needs a replication policy.")
	case s.switches.OneLocation && where != s.project.Region:
		return status.Errorf(codes.FailedPrecondition,
			"Constraint constraints/gcp.resourceLocations violated attempting to create a secret in [%s].", where)
	}
	return nil
}

func (s *Server) getSecret(r request) (*secretmanagerpb.Secret, error) {
	if s.secrets[r.id] == nil {
		return nil, status.Errorf(codes.NotFound, "Secret [%s] not found.", s.secretName(r.id))
	}
	return s.secretState(r.id), nil
}

func (s *Server) deleteSecret(r request) (*emptypb.Empty, error) {
	state, err := s.getSecret(r)
	if err != nil {
		return nil, err
	}
	if etag := r.Query.Get("etag"); etag != "" && etag != state.GetEtag() {
		return nil, status.Error(codes.FailedPrecondition, "The etag in the request does not match the secret's etag.")
	}
	s.removeSecret(r.id)
	return new(emptypb.Empty), nil
}
