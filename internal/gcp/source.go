package gcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// uploadTimeout is a little over the time for which GitHub's archive is read.
const uploadTimeout = 6 * time.Minute

// Sources is the build environments' buckets.
type Sources struct {
	objects *storage.ObjectsService
}

// NewSources returns the adapter.
func NewSources(ctx context.Context, c *Connection) (*Sources, error) {
	patient := *cmp.Or(c.signed, c.plain)
	patient.Timeout = uploadTimeout
	service, err := c.storage(ctx, option.WithHTTPClient(&patient))
	if err != nil {
		return nil, err
	}
	return &Sources{objects: service.Objects}, nil
}

func (c *Connection) storage(ctx context.Context, options ...option.ClientOption) (*storage.Service, error) {
	service, err := storage.NewService(ctx, append(c.rest("storage"), options...)...)
	if err != nil {
		return nil, err
	}
	service.BasePath = strings.TrimRight(service.BasePath, "/") + "/storage/v1/"
	return service, nil
}

// Put replaces an object. It streams the content in one request. If reading the content fails, the request is aborted
// and nothing is stored.
func (s *Sources) Put(ctx context.Context, ref spec.Ref, content io.Reader) (generation int64, _ error) {
	bucket, name, _ := strings.Cut(ref.Name, "/")
	watched := &watchedReader{source: content}
	object, err := s.objects.Insert(bucket, &storage.Object{Name: name}).Name(name).
		Media(watched, googleapi.ChunkSize(0), googleapi.ContentType("application/gzip")).Context(ctx).Do()
	if failed := watched.failed.Load(); failed != nil {
		return 0, *failed
	}
	if err != nil {
		return 0, noBuildEnv(classify(storageError(err)))
	}
	if object == nil || object.Generation == 0 {
		return 0, emptyReply()
	}
	return object.Generation, nil
}

// watchedReader remembers the error of a reader that another goroutine reads.
type watchedReader struct {
	source io.Reader
	failed atomic.Pointer[error]
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.source.Read(p)
	if err != nil && err != io.EOF { // A wrapped EOF is a failure.
		w.failed.Store(&err)
	}
	return n, err
}

// List returns every object in a build environment's bucket.
func (s *Sources) List(ctx context.Context, buildEnv spec.BuildEnv) ([]spec.Ref, error) {
	return allPages(ctx, func(ctx context.Context, token string) (refs []spec.Ref, _ string, _ error) {
		got, err := s.objects.List(buildEnv.Bucket()).PageToken(token).Context(ctx).Do()
		if err != nil {
			return nil, "", storageError(err)
		}
		for _, object := range got.Items {
			refs = append(refs, spec.Ref{Project: buildEnv.Project, Name: buildEnv.Bucket() + "/" + object.Name})
		}
		return refs, got.NextPageToken, nil
	})
}

// Delete removes an object at once.
func (s *Sources) Delete(ctx context.Context, ref spec.Ref) error {
	bucket, name, _ := strings.Cut(ref.Name, "/")
	_, err := call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, storageError(s.objects.Delete(bucket, name).Context(ctx).Do())
	})
	return err
}

// storageError classifies an error from Cloud Storage, which has a list of reasons and no status. A reply without that
// list comes from a proxy.
func storageError(err error) error {
	e, ok := errors.AsType[*googleapi.Error](err)
	if !ok || len(e.Errors) == 0 {
		return err
	}
	switch e.Code {
	case http.StatusNotFound:
		return &fault.Error{Kind: fault.NotFound, Message: e.Message}
	case http.StatusForbidden:
		return &fault.Error{Kind: fault.Refused, Cause: fault.Permission, Message: e.Message}
	case http.StatusBadRequest:
		return &fault.Error{Kind: fault.Refused, Cause: fault.InvalidSpec, Message: e.Message}
	default:
		return err
	}
}
