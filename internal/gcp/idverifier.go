package gcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"cloud.google.com/go/auth/credentials/idtoken"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gateway/grant"
)

// IDVerifier checks the ID tokens that Google signs for accounts.
type IDVerifier struct{ validator *idtoken.Validator }

// NewIDVerifier makes no call.
func NewIDVerifier(c *Connection) (*IDVerifier, error) {
	keys := "https://www.googleapis.com/oauth2/v3/certs"
	if c.emulator != "" {
		keys = "http://" + c.emulator + "/oauth2/v3/certs"
	}
	// Both algorithms use the same keys. By default, the validator would accept Identity-Aware Proxy's keys for ES256.
	validator, err := idtoken.NewValidator(
		&idtoken.ValidatorOptions{Client: c.plain, RS256CertsURL: keys, ES256CertsURL: keys},
	)
	return &IDVerifier{validator: validator}, err
}

// Verify returns a token's account and audience. The caller must check both, because any account can ask Google for
// any audience. An invalid token gives fault.Refused. Any other error means that Google's keys could not be fetched.
func (v *IDVerifier) Verify(ctx context.Context, token string) (email, audience string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	payload, err := v.validator.Validate(ctx, token, "")
	if err != nil && lacksKeys(err) {
		return "", "", fmt.Errorf("fetch Google's signing keys: %w", err)
	} else if err != nil {
		return "", "", &fault.Error{Kind: fault.Refused, Message: "the token is not one that Google signed: " + err.Error()}
	}
	email, _ = payload.Claims["email"].(string)
	verified, _ := payload.Claims["email_verified"].(bool)
	switch {
	case !grant.IsGoogle(payload.Issuer):
		message := fmt.Sprintf("the token's issuer is %q, not Google", payload.Issuer)
		return "", "", &fault.Error{Kind: fault.Refused, Message: message}
	case email == "" || !verified:
		return "", "", &fault.Error{Kind: fault.Refused, Message: "the token's email is not verified"}
	}
	return email, payload.Audience, nil
}

// lacksKeys reports whether the validator failed to fetch the keys. The validator has no error type for that.
func lacksKeys(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || strings.HasPrefix(err.Error(), "idtoken: unable to retrieve cert")
}
