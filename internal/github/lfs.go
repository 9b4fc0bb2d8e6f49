package github

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"

	"github.com/previewbot/previewbot/internal/checkout"
	"github.com/previewbot/previewbot/internal/fault"
)

const (
	lfsMediaType     = "application/vnd.git-lfs+json"
	maxLFSReplyBytes = 1 << 20
	// statusBandwidthExceeded is how Git LFS says that the owner's quota is used up.
	statusBandwidthExceeded = 509
)

type lfsRequest struct {
	Operation string             `json:"operation"`
	Transfers []string           `json:"transfers"`
	Objects   []checkout.Pointer `json:"objects"`
}

type lfsReply struct {
	Message string
	Objects []lfsObject
}

type lfsObject struct {
	OID     string
	Actions struct {
		Download struct {
			Href   string
			Header map[string]string
		}
	}
	Error *struct {
		Code    int
		Message string
	}
}

func (r remote) LFSObjects(ctx context.Context, pointers []checkout.Pointer) (openers []checkout.Opener, _ error) {
	objects, err := r.lfsBatch(ctx, pointers)
	if err != nil {
		return nil, err
	}
	for _, pointer := range pointers {
		i := slices.IndexFunc(objects, func(o lfsObject) bool { return o.OID == pointer.OID })
		if i < 0 {
			return nil, errors.New("GitHub: the reply of Git LFS leaves out an object")
		}
		openers = append(openers, func(ctx context.Context) (io.ReadCloser, error) {
			return r.openLFS(ctx, objects[i])
		})
	}
	return openers, nil
}

// lfsBatch calls the batch API, which is on GitHub's web host and takes the
// token as a password. No redirect is followed.
func (r remote) lfsBatch(ctx context.Context, pointers []checkout.Pointer) ([]lfsObject, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	token, err := r.client.token(ctx, r.at.Installation)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(lfsRequest{Operation: "download", Transfers: []string{"basic"}, Objects: pointers})
	if err != nil {
		return nil, err
	}
	endpoint := r.URL()
	endpoint.Path += ".git/info/lfs/objects/batch"
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	outgoing.Header = http.Header{"Accept": {lfsMediaType}, "Content-Type": {lfsMediaType}}
	outgoing.Header.Set("User-Agent", "previewbot")
	outgoing.SetBasicAuth("x-access-token", token)
	response, err := r.client.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, fmt.Errorf("GitHub: Git LFS: %w", err)
	}
	defer response.Body.Close()
	var reply lfsReply
	err = json.NewDecoder(io.LimitReader(response.Body, maxLFSReplyBytes)).Decode(&reply)
	if response.StatusCode != http.StatusOK {
		refusal := lfsError(response.StatusCode, reply.Message)
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			refusal.Kind, refusal.RetryAt = fault.Throttled, time.Now().Add(time.Duration(seconds)*time.Second)
		}
		return nil, r.retryIfTokenIsNew(refusal)
	}
	if err != nil {
		return nil, fmt.Errorf("GitHub: read the reply of Git LFS: %w", err)
	}
	return reply.Objects, nil
}

// token returns an installation's token, for a call that is not to the REST API.
func (c *Client) token(ctx context.Context, installation int64) (string, error) {
	session, call := c.session(installation), request{installation: installation, method: http.MethodGet}
	signer, err := session.admit(ctx, call)
	if err != nil {
		return "", err
	}
	transport, ok := signer.(*ghinstallation.Transport)
	if !ok {
		return "", errors.New("only an installation has a token")
	}
	token, err := transport.Token(ctx)
	if err != nil {
		return "", session.classify(call, nil, err)
	}
	return token, nil
}

func (r remote) openLFS(ctx context.Context, object lfsObject) (io.ReadCloser, error) {
	if object.Error != nil {
		return nil, lfsError(object.Error.Code, object.Error.Message)
	}
	response, err := r.client.download(ctx, object.Actions.Download.Href, object.Actions.Download.Header)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	// The body may quote the link.
	_ = response.Body.Close()
	refusal := lfsError(response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode == http.StatusForbidden || response.StatusCode == http.StatusUnauthorized {
		refusal.Kind = fault.Transient // The link has expired.
	}
	return nil, refusal
}

func lfsError(status int, message string) *fault.Error {
	e := &fault.Error{Cause: fault.Unavailable, Message: fmt.Sprintf("GitHub: Git LFS: %d %.200s", status, message)}
	switch {
	case status == http.StatusTooManyRequests:
		e.Kind = fault.Throttled
	case status == statusBandwidthExceeded:
		e.Kind = fault.Refused
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout:
		e.Kind = fault.Transient
	default:
		e.Kind = fault.Refused
	}
	return e
}
