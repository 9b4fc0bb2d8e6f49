package gcp

import (
	"context"
	"hash/crc32"
	"strings"

	secretmanager "cloud.google.com/go/secretmanager/apiv1"
	"cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
)

// Secrets reads and writes values in Secret Manager. A secret is named
// projects/P/secrets/S, with or without /versions/N.
type Secrets struct{ client *secretmanager.Client }

// NewSecrets returns the adapter.
func NewSecrets(ctx context.Context, c *Connection) (*Secrets, error) {
	client, err := secretmanager.NewRESTClient(ctx, c.rest("secretmanager")...)
	if err != nil {
		return nil, err
	}
	*client.CallOptions = secretmanager.CallOptions{} // By default the client retries a read of a value.
	return &Secrets{client: client}, nil
}

// Access returns the version that is named, or else the latest. A secret with
// no version is fault.NotFound.
func (s *Secrets) Access(ctx context.Context, secret string) ([]byte, error) {
	if _, pinned := cutVersion(secret); !pinned {
		secret += "/versions/latest"
	}
	version, err := call(ctx, func(ctx context.Context) (*secretmanagerpb.AccessSecretVersionResponse, error) {
		return s.client.AccessSecretVersion(ctx, &secretmanagerpb.AccessSecretVersionRequest{Name: secret})
	})
	return version.GetPayload().GetData(), err
}

// Add makes data the latest version of a secret that exists.
func (s *Secrets) Add(ctx context.Context, secret string, data []byte) error {
	parent, _ := cutVersion(secret)
	sum := int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	_, err := call(ctx, func(ctx context.Context) (*secretmanagerpb.SecretVersion, error) {
		return s.client.AddSecretVersion(ctx, &secretmanagerpb.AddSecretVersionRequest{
			Parent: parent, Payload: &secretmanagerpb.SecretPayload{Data: data, DataCrc32C: &sum},
		})
	})
	return err
}

func cutVersion(name string) (secret string, pinned bool) {
	if parts := strings.Split(name, "/"); len(parts) > 4 {
		return strings.Join(parts[:4], "/"), true
	}
	return name, false
}
