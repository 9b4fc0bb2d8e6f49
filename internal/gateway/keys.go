package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/previewbot/previewbot/internal/gateway/grant"
)

const (
	// keyLife is how long a key that has been withdrawn may still be believed.
	keyLife = 5 * time.Minute
	// keyRest is the least time between fetches, which any visitor can cause.
	keyRest  = time.Second
	maxReply = 1 << 20
)

// errRefused marks a token that is no good, as opposed to one that could not be checked.
var errRefused = errors.New("refused")

// keyring holds an issuer's public keys.
type keyring struct {
	fetch func(context.Context) (jose.JSONWebKeySet, error)

	mu      sync.Mutex
	keys    jose.JSONWebKeySet
	fetched time.Time
	// tried is when the last fetch ended, and err is how.
	tried time.Time
	err   error
}

// verify checks a token's signature, and fills claims.
func (k *keyring) verify(ctx context.Context, now func() time.Time, token string, algorithm jose.SignatureAlgorithm, claims any) error {
	if len(token) > grant.MaxBytes {
		return fmt.Errorf("%w: the token is over %d bytes", errRefused, grant.MaxBytes)
	}
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{algorithm})
	if err != nil {
		return fmt.Errorf("%w: the token is not a JWT signed with %s", errRefused, algorithm)
	}
	keys, err := k.holding(ctx, now, parsed.Headers[0].KeyID)
	if err != nil {
		return err
	}
	if parsed.Claims(keys, claims) != nil {
		return fmt.Errorf("%w: the token's signature is not its issuer's", errRefused)
	}
	return nil
}

func (k *keyring) holding(ctx context.Context, now func() time.Time, id string) (jose.JSONWebKeySet, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.keys.Key(id)) > 0 && now().Sub(k.fetched) < keyLife {
		return k.keys, nil
	}
	if now().Sub(k.tried) >= keyRest {
		keys, err := k.fetch(context.WithoutCancel(ctx))
		if k.tried, k.err = now(), err; err == nil {
			k.keys, k.fetched = keys, k.tried
		}
	}
	return k.keys, k.err
}

func (g *Gateway) fetchBotKeys(ctx context.Context) (jose.JSONWebKeySet, error) {
	return getJSON[jose.JSONWebKeySet](ctx, g.client, g.options.Bot+grant.KeysPath)
}

func (g *Gateway) fetchActionsKeys(ctx context.Context) (jose.JSONWebKeySet, error) {
	discovery, err := getJSON[struct {
		Keys string `json:"jwks_uri"`
	}](ctx, g.client, strings.TrimSuffix(g.options.ActionsIssuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return jose.JSONWebKeySet{}, err
	}
	return getJSON[jose.JSONWebKeySet](ctx, g.client, discovery.Keys)
}

func getJSON[T any](ctx context.Context, client *http.Client, address string) (value T, _ error) {
	body, err := get(ctx, client, address, http.Header{})
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

func get(ctx context.Context, client *http.Client, address string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", address, response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReply))
}
