package signin

import (
	"crypto"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	pemkey "github.com/golang-jwt/jwt/v4"

	"github.com/previewbot/previewbot/internal/gateway/grant"
)

type keys struct {
	// secret encrypts what only the bot reads, and signer signs grants.
	secret []byte
	signer jose.Signer
	public jose.JSONWebKey
}

// DeriveKey returns a key for one purpose. Every way of writing one App key gives the same result.
func DeriveKey(appKey []byte, purpose string, size int) ([]byte, error) {
	parsed, err := pemkey.ParseRSAPrivateKeyFromPEM(appKey)
	if err != nil {
		return nil, errors.New("the App's private key is not an RSA key in PEM form")
	}
	return hkdf.Key(sha256.New, x509.MarshalPKCS1PrivateKey(parsed), nil, purpose, size)
}

func deriveKeys(appKey []byte) (k keys, _ error) {
	material, err := DeriveKey(appKey, "previewbot sign-in 1", ed25519.SeedSize+32)
	if err != nil {
		return k, err
	}
	private := jose.JSONWebKey{
		Key:       ed25519.NewKeyFromSeed(material[:ed25519.SeedSize]),
		Algorithm: string(grant.Algorithm),
		Use:       "sig",
	}
	thumbprint, err := new(private.Public()).Thumbprint(crypto.SHA256)
	if err != nil {
		return k, err
	}
	private.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	k.secret, k.public = material[ed25519.SeedSize:], private.Public()
	k.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: grant.Algorithm, Key: private}, nil)
	return k, err
}

func (s *Service) publishKeys(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/jwk-set+json")
	_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{s.keys.public}}) // The caller may have left.
}

// sealable is a value that is encrypted and stored in a browser. The purpose is part of the token, so one kind of
// value cannot be used as another.
type sealable interface{ purpose() string }

func (s *Service) seal(value sealable, expires time.Time) (string, error) {
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: s.keys.secret}, nil)
	if err != nil {
		return "", err
	}
	standard := jwt.Claims{
		Issuer:   s.options.URL,
		Audience: jwt.Audience{value.purpose()},
		Expiry:   jwt.NewNumericDate(expires),
	}
	return jwt.Encrypted(encrypter).Claims(standard).Claims(value).Serialize()
}

// unseal fills a pointer, and reports whether the token is ours and unexpired.
func (s *Service) unseal(token string, into sealable) bool {
	if len(token) > grant.MaxBytes {
		return false
	}
	var standard jwt.Claims
	parsed, err := jwt.ParseEncrypted(token, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil || parsed.Claims(s.keys.secret, &standard, into) != nil {
		return false
	}
	return grant.Validate(standard, s.options.URL, s.options.Now(), into.purpose()) == nil
}

func (s *Service) unsealCookie(r *http.Request, name string, into sealable) bool {
	cookie, err := r.Cookie(name)
	return err == nil && s.unseal(cookie.Value, into)
}
