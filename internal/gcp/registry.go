package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/pace"
)

// googleRegistry matches the only hosts that get our Google credentials.
var googleRegistry = regexp.MustCompile(`^(([a-z]+\.)?gcr\.io|([a-z0-9-]+-)?docker\.pkg\.dev)$`)

// Registry looks images up in any registry.
type Registry struct {
	connection *Connection
	transport  http.RoundTripper
	calls      pace.Bulkhead
}

// NewRegistry returns the adapter.
func NewRegistry(c *Connection) *Registry {
	r := &Registry{connection: c, transport: c.plain.Transport}
	r.calls.Limit, r.calls.StallTimeout = callsPerRegistry, stallTime
	if c.emulator != "" {
		r.transport = redirected{host: c.emulator, next: c.plain.Transport}
	}
	return r
}

// redirected sends every request to one host, in plain text.
type redirected struct {
	host string
	next http.RoundTripper
}

func (t redirected) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = "http", t.host, ""
	return t.next.RoundTrip(request)
}

// Digest returns the digest that a reference names now.
func (r *Registry) Digest(ctx context.Context, reference string) (string, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return "", &fault.Error{Kind: fault.Refused, Cause: fault.ImageHost, Message: err.Error()}
	}
	leave, err := r.calls.Enter(ctx, ref.Context().RegistryStr())
	if err != nil {
		return "", err
	}
	defer leave()
	return call(ctx, func(ctx context.Context) (string, error) {
		options, err := r.options(ctx, ref.Context().RegistryStr())
		if err != nil {
			return "", err
		}
		puller, err := remote.NewPuller(options...)
		if err != nil {
			return "", err
		}
		found, err := puller.Head(ctx, ref)
		if err == nil {
			return found.Digest.String(), nil
		}
		// A reply to HEAD has no body. Repeat the request as a GET, whose body shows whether a registry or a proxy refused
		// it.
		if answer, ok := errors.AsType[*transport.Error](err); ok && mayBeFromProxy(answer) {
			var manifest *remote.Descriptor
			if manifest, err = puller.Get(ctx, ref); err == nil {
				return digestOfManifest(manifest)
			}
		}
		return "", registryError(reference, err)
	})
}

func (r *Registry) options(ctx context.Context, host string) ([]remote.Option, error) {
	authenticator := authn.Anonymous
	if credentials := r.connection.credentials; credentials != nil && googleRegistry.MatchString(host) {
		token, err := credentials.Token(ctx)
		if err != nil {
			return nil, fmt.Errorf("get a token for %s: %w", host, err)
		}
		authenticator = &authn.Basic{Username: "oauth2accesstoken", Password: token.Value}
	}
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(authenticator), remote.WithTransport(r.transport),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}, nil
}

// digestOfManifest checks the media type first. The digest of a GET is only the hash of its body, so any 200 has one.
func digestOfManifest(manifest *remote.Descriptor) (string, error) {
	if !manifest.MediaType.IsImage() && !manifest.MediaType.IsIndex() {
		return "", fmt.Errorf("the registry's reply is %q, and no manifest", manifest.MediaType)
	}
	return manifest.Digest.String(), nil
}

// mayBeFromProxy reports whether a refusal lacks the list of errors that a registry sends.
func mayBeFromProxy(answer *transport.Error) bool {
	refusals := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound}
	return len(answer.Errors) == 0 && slices.Contains(refusals, answer.StatusCode)
}

func registryError(reference string, err error) error {
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return &fault.Error{Kind: fault.Transient, Cause: fault.Unavailable, Message: err.Error()}
	}
	e := &fault.Error{Message: fmt.Sprintf("%s: %d %s", reference, answer.StatusCode, http.StatusText(answer.StatusCode))}
	if mayBeFromProxy(answer) {
		e.Kind, e.Cause = fault.Transient, fault.Unavailable
		e.Message += ", which is not in a registry's form and may be a proxy's"
		return e
	}
	switch answer.StatusCode {
	case http.StatusNotFound:
		e.Kind, e.Cause = fault.NotFound, fault.ImageMissing
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		e.Kind, e.Cause = fault.Refused, fault.ImageUnreadable
	default:
		e.Kind, e.Cause = fault.Transient, fault.Unavailable
	}
	return e
}
