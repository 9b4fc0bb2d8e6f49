package fakegoogle

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"math/big"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// GetSigningKeys is a request for the public keys that verify ID tokens.
const GetSigningKeys wire.Op = "oauth2.certs.get"

const signingKeyID = "sandbox"

// Claims are the claims of an ID token.
type Claims struct {
	Issuer, Audience, Email string
	Verified                bool
	Expires                 time.Time
}

// ClaimsOf returns the claims that Google gives a service account.
func ClaimsOf(account, audience string) Claims {
	return Claims{
		Issuer:   "https://accounts.google.com",
		Audience: audience,
		Email:    account,
		Verified: true,
		Expires:  time.Now().Add(time.Hour),
	}
}

// Sign returns an ID token that the server's published key verifies.
func (s *Server) Sign(c Claims) string {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": c.Issuer, "aud": c.Audience, "email": c.Email, "email_verified": c.Verified, "iat": time.Now().Unix(),
		"exp": c.Expires.Unix(),
	})
	token.Header["kid"] = signingKeyID
	signed, err := token.SignedString(s.signingKey())
	if err != nil {
		panic(err) // Signing with a key that the server generated cannot fail.
	}
	return signed
}

// signingKey creates the key on first use, because most tests do not need it.
func (s *Server) signingKey() *rsa.PrivateKey {
	s.queue.makeKey.Do(func() {
		var err error
		if s.queue.key, err = rsa.GenerateKey(rand.Reader, 2048); err != nil {
			panic(err) // Only a bad size is an error.
		}
	})
	return s.queue.key
}

func (s *Server) getSigningKeys(context.Context, request) wire.Reply {
	key, encode := s.signingKey(), base64.RawURLEncoding.EncodeToString
	reply := wire.JSON(http.StatusOK, map[string][]map[string]string{"keys": {{
		"kid": signingKeyID, "kty": "RSA", "alg": "RS256", "use": "sig", "n": encode(key.N.Bytes()),
		"e": encode(big.NewInt(int64(key.E)).Bytes()),
	}}})
	reply.Header.Set("Cache-Control", "public, max-age=21600")
	return reply
}
