package fakegoogle

import (
	"fmt"
	"hash/crc32"
	"strconv"

	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods on a secret's versions. A secret that AddSecret stored with an empty value has no versions.
const (
	AccessSecret     wire.Op = "secretmanager.versions.access"
	AddSecretVersion wire.Op = "secretmanager.versions.add"
)

// SecretVersions returns a secret's values, oldest first.
func (s *Server) SecretVersions(name string) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secrets[name].values()
}

func (s *secret) values() (values [][]byte) {
	if s == nil {
		return nil
	}
	if s.value != "" {
		values = append(values, []byte(s.value))
	}
	return append(values, s.versions...)
}

func (s *Server) accessSecret(r request) (*secretmanagerpb.AccessSecretVersionResponse, error) {
	values := s.secrets[r.id].values()
	n, _ := strconv.Atoi(r.child)
	if r.child == "latest" || len(values) > 0 && s.secrets[r.id].everyVersion {
		n = len(values)
	}
	if n < 1 || n > len(values) {
		return nil, status.Errorf(codes.NotFound, "Secret [%s] not found or has no versions.", s.secretName(r.id))
	}
	return &secretmanagerpb.AccessSecretVersionResponse{
		Name: fmt.Sprintf("%s/versions/%d",
			s.secretName(r.id), n), Payload: &secretmanagerpb.SecretPayload{Data: values[n-1]},
	}, nil
}

func (s *Server) addSecretVersion(r request) (*secretmanagerpb.SecretVersion, error) {
	stored := s.secrets[r.id]
	if stored == nil {
		return nil, status.Errorf(codes.NotFound, "Secret [%s] not found.", s.secretName(r.id))
	}
	var add secretmanagerpb.AddSecretVersionRequest
	if err := r.decode(&add); err != nil {
		return nil, err
	}
	payload := add.GetPayload()
	if len(payload.GetData()) == 0 {
		return nil, invalid("Secret Payload cannot be empty.")
	}
	checksum := int64(crc32.Checksum(payload.GetData(), crc32.MakeTable(crc32.Castagnoli)))
	if payload.DataCrc32C != nil && payload.GetDataCrc32C() != checksum {
		return nil, invalid("Checksum mismatch.")
	}
	stored.versions = append(stored.versions, payload.GetData())
	return &secretmanagerpb.SecretVersion{
		Name: fmt.Sprintf("%s/versions/%d",
			s.secretName(r.id), len(stored.values())), State: secretmanagerpb.SecretVersion_ENABLED,
	}, nil
}
