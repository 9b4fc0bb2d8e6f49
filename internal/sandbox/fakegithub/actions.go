package fakegithub

import (
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"strconv"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v4"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// GetActionsKeys is a request for the discovery document or the signing keys of GitHub Actions' OIDC tokens.
const GetActionsKeys wire.Op = "github.actions.keys"

const (
	// actionsPath is the path of the token issuer on GitHub Enterprise Server.
	actionsPath  = "/_services/token"
	actionsKeyID = "actions"
)

// ActionsIssuer is the issuer of workflows' OIDC tokens.
func (s *Server) ActionsIssuer() string { return s.URL() + actionsPath }

// ActionsToken returns the OIDC token of a workflow run that the given event started. It is valid for five minutes.
func (repo *Repo) ActionsToken(event, audience string) string {
	s := repo.s
	s.mu.Lock()
	defer s.mu.Unlock()
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": s.ActionsIssuer(), "aud": audience, "iat": now().Unix(), "exp": now().Add(5 * time.Minute).Unix(),
		"repository": repo.fullName(), "repository_id": strconv.FormatInt(repo.id, 10),
		"event_name": event, "actor": Maintainer,
	})
	token.Header["kid"] = actionsKeyID
	signed, err := token.SignedString(s.actionsSigner())
	if err != nil {
		panic(err) // Signing with a key that the server generated cannot fail.
	}
	s.credentials = append(s.credentials, signed)
	return signed
}

// actionsSigner creates the signing key on first use, because most tests do not need it.
func (s *Server) actionsSigner() *rsa.PrivateKey {
	if s.actionsKey == nil {
		s.actionsKey, _ = rsa.GenerateKey(rand.Reader, 2048) // Only a bad size is an error.
	}
	return s.actionsKey
}

func (s *Server) discoverActions(*request) wire.Reply {
	return wire.JSON(http.StatusOK, map[string]string{
		"issuer": s.ActionsIssuer(), "jwks_uri": s.ActionsIssuer() + "/.well-known/jwks",
	})
}

func (s *Server) getActionsKeys(*request) wire.Reply {
	key := jose.JSONWebKey{
		Key: &s.actionsSigner().PublicKey, KeyID: actionsKeyID, Algorithm: string(jose.RS256), Use: "sig",
	}
	return wire.JSON(http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key}})
}
