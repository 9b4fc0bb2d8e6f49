package github

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v60/github"

	"github.com/previewbot/previewbot/internal/preview"
)

// The limits are on the whole repository, since GitHub archives nothing less.
const (
	maxDownloadBytes = 500 << 20
	maxUnpackedBytes = 2 << 30
	archiveTimeout   = 5 * time.Minute
)

// Archive streams one folder of a commit as a .tar.gz whose root is that folder.
func (c *Client) Archive(ctx context.Context, at preview.Target, request preview.SourceRequest) (io.ReadCloser, error) {
	commit, folder := request.Commit, request.Build.Context
	link, err := c.archiveLink(ctx, inRepo(at, http.MethodGet, "/tarball/%s", url.PathEscape(commit)))
	if err != nil {
		return nil, lagging(err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, archiveTimeout, badSource("the repository's archive took over %.0f minutes to download", archiveTimeout.Minutes()))
	download, err := c.download(ctx, link)
	if err != nil {
		cancel()
		return nil, err
	}
	reader, writer := io.Pipe()
	// This also frees a write that nobody reads.
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer cancel()
		defer download.Close()
		err := repack(writer, download, folder, limits{download: maxDownloadBytes, unpacked: maxUnpackedBytes})
		if ctx.Err() == nil {
			writer.CloseWithError(err)
		}
	}()
	return archive{Reader: reader, cancel: cancel}, nil
}

type archive struct {
	io.Reader
	cancel context.CancelFunc
}

func (a archive) Close() error {
	a.cancel()
	return nil
}

// archiveLink asks where an archive is. The link holds a token, so here and in
// download the transport is called directly: an http.Client would follow the
// link with our own token, and quote it in errors.
func (c *Client) archiveLink(ctx context.Context, r request) (*url.URL, error) {
	session := c.session(r.installation)
	signer, err := session.admit(ctx, r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api := gogithub.NewClient(nil)
	api.BaseURL, api.UserAgent = c.base, "previewbot"
	outgoing, err := api.NewRequest(r.method, r.path, nil)
	if err != nil {
		return nil, err
	}
	response, err := signer.RoundTrip(outgoing.WithContext(ctx))
	if err != nil {
		return nil, session.classify(r, nil, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return nil, session.classify(r, &gogithub.Response{Response: response}, gogithub.CheckResponse(response))
	}
	session.noteQuota(response.Header)
	link, err := response.Location()
	if err != nil || (link.Scheme != "https" && link.Scheme != c.base.Scheme) {
		return nil, fmt.Errorf("GitHub: GET /%s: %d with no usable link", r.path, response.StatusCode)
	}
	return link, nil
}

func (c *Client) download(ctx context.Context, link *url.URL) (io.ReadCloser, error) {
	outgoing := &http.Request{Method: http.MethodGet, URL: link, Header: http.Header{"User-Agent": {"previewbot"}, "Accept-Encoding": {"identity"}}}
	response, err := c.transport.RoundTrip(outgoing.WithContext(ctx))
	switch {
	case err != nil:
		return nil, fmt.Errorf("GitHub: download the archive: %w", err)
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("GitHub: download the archive: %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case response.ContentLength > maxDownloadBytes:
		err = tooLarge("compressed", maxDownloadBytes)
	default:
		return response.Body, nil
	}
	_ = response.Body.Close()
	return nil, err
}

type limits struct{ download, unpacked int64 }

func tooLarge(form string, limit int64) error {
	return badSource("the repository is too large to build: the limit is %d MiB %s", limit>>20, form)
}

// bounded is a reader that fails beyond a limit.
type bounded struct {
	source      io.Reader
	form        string
	read, limit int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.read += int64(n)
	if over := b.admit(0); over != nil {
		return 0, over
	}
	return n, err
}

func (b *bounded) admit(more int64) error {
	if more > b.limit-b.read {
		return tooLarge(b.form, b.limit)
	}
	return nil
}

// repack copies one folder of GitHub's archive. What it writes is a whole
// archive only if all of GitHub's was read and its checksum matched.
func repack(to io.Writer, from io.Reader, folder string, most limits) error {
	inflated, err := gzip.NewReader(&bounded{source: from, form: "compressed", limit: most.download})
	if err != nil {
		return fmt.Errorf("read GitHub's archive: %w", err)
	}
	unpacked := &bounded{source: inflated, form: "unpacked", limit: most.unpacked}
	deflated, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // Only an unknown level is an error.
	out := tar.NewWriter(deflated)
	copied, err := copyFolder(out, unpacked, folder)
	if err == nil {
		_, err = io.Copy(io.Discard, unpacked)
	}
	if err != nil {
		return fmt.Errorf("read GitHub's archive: %w", err)
	}
	if copied == 0 {
		return badSource("GitHub's archive has nothing in %q: see whether .gitattributes marks it export-ignore", folder)
	}
	return errors.Join(out.Close(), deflated.Close())
}

func copyFolder(out *tar.Writer, unpacked *bounded, folder string) (copied int, _ error) {
	prefix := strings.TrimPrefix(folder+"/", "./")
	for in := tar.NewReader(unpacked); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return copied, nil
		}
		if err != nil {
			return 0, err
		}
		if err := unpacked.admit(header.Size); err != nil {
			return 0, err
		}
		_, name, _ := strings.Cut(header.Name, "/")
		name, inside := strings.CutPrefix(name, prefix)
		if !inside || name == "" {
			continue
		}
		// A name need not be UTF-8 for git, as it must for ValidPath.
		ordinary := header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeSymlink
		if !ordinary || !fs.ValidPath(strings.ToValidUTF8(strings.TrimSuffix(name, "/"), "_")) {
			return 0, badSource("%q is not a file, a folder or a link within the build's context", name)
		}
		err = out.WriteHeader(&tar.Header{
			Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Size: header.Size, Mode: header.Mode, ModTime: header.ModTime,
		})
		if err != nil {
			return 0, err
		}
		if _, err := io.CopyN(out, in, header.Size); err != nil {
			return 0, err
		}
		copied++
	}
}
