package github

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"github.com/previewbot/previewbot/internal/checkout"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/image"
)

// BuildContext looks at a build's source without downloading it.
func (c *Client) BuildContext(
	ctx context.Context, at ledger.Target, request image.SourceRequest,
) (image.BuildContext, error) {
	return checkout.Describe(ctx, remote{client: c, at: at, name: request.Repository}, request)
}

// Archive streams a build's source as a .tar.gz.
func (c *Client) Archive(ctx context.Context, at ledger.Target, request image.SourceRequest) (io.ReadCloser, error) {
	leaveOwn, err := c.downloads.Enter(ctx, "the download of "+request.Repository)
	if err != nil {
		return nil, err
	}
	leaveAll, err := c.allDownloads.Enter(ctx, "the download of sources")
	if err != nil {
		leaveOwn()
		return nil, err
	}
	leave := func() {
		leaveAll()
		leaveOwn()
	}
	archive, err := checkout.Archive(ctx, remote{client: c, at: at, name: request.Repository}, request)
	if err != nil {
		leave()
		return nil, err
	}
	return limitedDownload{ReadCloser: archive, leave: leave}, nil
}

// limitedDownload is a download that frees its slot in the bulkhead when it is closed.
type limitedDownload struct {
	io.ReadCloser
	leave func()
}

func (a limitedDownload) Close() error {
	defer a.leave()
	return a.ReadCloser.Close()
}

// remote is one repository, read with the token of the pull request's installation.
type remote struct {
	client *Client
	at     ledger.Target
	// name is OWNER/NAME.
	name string
	// submodule is set if an author named the commit, which therefore may not exist.
	submodule bool
}

func (r remote) URL() url.URL {
	// The settings have checked the API's address.
	site, _ := SiteOf(r.client.options.APIURL)
	scheme, host, _ := strings.Cut(string(site), "://")
	return url.URL{Scheme: scheme, Host: host, Path: "/" + r.name}
}

func (r remote) Submodule(ctx context.Context, name string) (checkout.Remote, error) {
	r.submodule = true
	if strings.EqualFold(name, r.name) {
		return r, nil
	}
	found, err := fetch[struct {
		ID       int64
		FullName string `json:"full_name"`
	}](ctx, r.client, request{installation: r.at.Installation, method: http.MethodGet, path: "repos/" + name})
	if err != nil {
		return nil, r.retryIfTokenIsNew(err)
	}
	r.at.Repo, r.name = found.ID, found.FullName
	return r, nil
}

func (r remote) Tree(ctx context.Context, id string, recursive bool) (checkout.Listing, error) {
	call := inRepo(r.at, http.MethodGet, "/git/trees/%s", url.PathEscape(id))
	if recursive {
		call.path += "?recursive=1"
	}
	listing, err := fetch[checkout.Listing](ctx, r.client, call)
	switch {
	case err != nil && r.submodule:
		return listing, r.retryIfTokenIsNew(err)
	case err != nil:
		return listing, retryIfNotFound(err)
	case listing.Tree == nil:
		return listing, fmt.Errorf("GitHub's reply for %s is not a tree", id)
	}
	return listing, nil
}

func (r remote) Blob(ctx context.Context, id string) (io.ReadCloser, error) {
	call := inRepo(r.at, http.MethodGet, "/git/blobs/%s", url.PathEscape(id))
	response, err := r.client.stream(ctx, call, "application/vnd.github.raw+json")
	if err != nil {
		return nil, retryIfNotFound(err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("GitHub: GET /%s: %d", call.path, response.StatusCode)
	}
	return response.Body, nil
}

func (r remote) Tarball(ctx context.Context, commit string) (io.ReadCloser, int64, error) {
	call := inRepo(r.at, http.MethodGet, "/tarball/%s", url.PathEscape(commit))
	redirect, err := r.client.stream(ctx, call, "application/vnd.github+json")
	if err != nil {
		return nil, 0, retryIfNotFound(err)
	}
	_ = redirect.Body.Close()
	response, err := r.client.download(ctx, redirect.Header.Get("Location"), nil)
	if err != nil {
		return nil, 0, fmt.Errorf("GitHub: download the archive: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, 0, fmt.Errorf("GitHub: download the archive: %s", statusOf(response))
	}
	return response.Body, response.ContentLength, nil
}

// stream makes a call and leaves the reply's body to the caller. A redirect's
// link holds a token, so here and in download the transport is called directly:
// an http.Client would follow the link with our own token, and quote it in errors.
func (c *Client) stream(ctx context.Context, r request, accept string) (*http.Response, error) {
	session := c.session(r.installation)
	signer, err := session.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	api := gogithub.NewClient(nil)
	api.BaseURL, api.UserAgent = c.base, "previewbot"
	outgoing, err := api.NewRequest(r.method, r.path, nil)
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Accept", accept)
	// The timeout ends with the reply's header, since the body may be large.
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(callTimeout, cancel).Stop()
	response, err := signer.RoundTrip(outgoing.WithContext(ctx))
	if err != nil {
		return nil, session.classify(r, nil, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		return nil, session.classify(r, &gogithub.Response{Response: response}, gogithub.CheckResponse(response))
	}
	session.noteQuota(response.Header)
	return response, nil
}

// download gets a link that GitHub gave, with only the headers that came with it.
func (c *Client) download(ctx context.Context, link string, headers map[string]string) (*http.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil || outgoing.URL.Scheme != "https" && outgoing.URL.Scheme != c.base.Scheme {
		return nil, errors.New("GitHub gave no usable link")
	}
	for name, value := range headers {
		outgoing.Header.Set(name, value)
	}
	outgoing.Header.Set("User-Agent", "previewbot")
	outgoing.Header.Set("Accept-Encoding", "identity")
	return c.transport.RoundTrip(outgoing)
}

func statusOf(response *http.Response) string {
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
}

// retryIfNotFound is for a read of a commit that GitHub itself has named. If such a commit is not found, it has not
// reached all of GitHub's servers yet.
func retryIfNotFound(err error) error {
	if fault.Is(err, fault.NotFound) {
		fault.Of(err).Kind = fault.Transient
	}
	return err
}

// retryIfTokenIsNew makes a refusal retryable if the token is too new for all of GitHub's servers to know it. An older
// token is dropped, so that the next attempt sees repositories that were added to the installation since.
func (r remote) retryIfTokenIsNew(err error) error {
	if !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Refused) {
		return err
	}
	session := r.client.session(r.at.Installation)
	if session.tokenIsFresh() {
		return &fault.Error{Kind: fault.Transient, Cause: fault.Propagation, Message: err.Error()}
	}
	session.renew()
	return err
}
