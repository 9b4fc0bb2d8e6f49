package fakegoogle

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/artifactregistry/v1"
	"google.golang.org/api/storage/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// buildEnv is the storage that one build account can read and write.
type buildEnv struct{ bucket, repository string }

type object struct {
	content    []byte
	generation int64
}

// AddBuildEnv makes a bucket and an image repository, and an account whose
// builds can use those and no others.
func (s *Server) AddBuildEnv(account, bucket, repository string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.buildEnvs[account] = buildEnv{bucket, repository}
}

// Objects returns every object as BUCKET/NAME, sorted.
func (s *Server) Objects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.work.objects))
}

// Packages returns what the build environments' repositories hold, as
// REPOSITORY/PACKAGE, sorted.
func (s *Server) Packages() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []string
	for _, w := range s.work.buildEnvs {
		for _, id := range s.packagesIn(w.repository) {
			all = append(all, w.repository+"/"+id)
		}
	}
	return slices.Sorted(slices.Values(all))
}

func (s *Server) hasBuildEnv(match func(buildEnv) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.work.buildEnvs)), match)
}

func (s *Server) pageSize() int { return cmp.Or(s.switches.MaxPageSize, 1000) }

// storageRefusal returns an error in Cloud Storage's own format, which has no status field.
func storageRefusal(code int, reason, message string) wire.Reply {
	type body struct {
		Code    int                 `json:"code"`
		Errors  []map[string]string `json:"errors"`
		Message string              `json:"message"`
	}
	return wire.JSON(code, map[string]body{
		"error": {code, []map[string]string{{"domain": "global", "message": message, "reason": reason}}, message},
	})
}

func (s *Server) inBucket(method func(request) wire.Reply) handler {
	return func(_ context.Context, r request) wire.Reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.hasBuildEnv(func(w buildEnv) bool { return w.bucket == r.id }) {
			return storageRefusal(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
		}
		return method(r)
	}
}

// putObject takes a multipart upload, whose second part is the content.
func (s *Server) putObject(r request) wire.Reply {
	first, _, _ := bytes.Cut(r.Body, []byte("\r\n"))
	parts, name := multipart.NewReader(bytes.NewReader(r.Body),
		strings.TrimPrefix(string(first), "--")), r.Query.Get("name")
	var content []byte
	for range 2 {
		part, err := parts.NextPart()
		if err == nil {
			content, err = io.ReadAll(part)
		}
		if err != nil || name == "" || r.Query.Get("uploadType") != "multipart" {
			return storageRefusal(http.StatusBadRequest, "invalid",
				"The sandbox takes whole multipart uploads only, with a name in the query.")
		}
	}
	stored := object{content: content, generation: s.nextVersion()}
	s.work.objects[r.id+"/"+name] = stored
	return wire.JSON(http.StatusOK, &storage.Object{Bucket: r.id, Name: name, Generation: stored.generation})
}

func (s *Server) listObjects(r request) wire.Reply {
	var names []string
	for key := range s.work.objects {
		if name, ok := strings.CutPrefix(key, r.id+"/"); ok {
			names = append(names, name)
		}
	}
	names, next := pageOf(slices.Sorted(slices.Values(names)), r.Query.Get("pageToken"), s.pageSize())
	page := &storage.Objects{NextPageToken: next}
	for _, name := range names {
		page.Items = append(page.Items, &storage.Object{
			Bucket: r.id, Name: name, Generation: s.work.objects[r.id+"/"+name].generation,
		})
	}
	return wire.JSON(http.StatusOK, page)
}

func (s *Server) deleteObject(r request) wire.Reply {
	key := r.id + "/" + r.child
	if _, ok := s.work.objects[key]; !ok {
		return storageRefusal(http.StatusNotFound, "notFound", "No such object: "+key)
	}
	delete(s.work.objects, key)
	return wire.Reply{Status: http.StatusNoContent}
}

func (s *Server) packagesIn(repository string) (ids []string) {
	for key := range s.images {
		path, _, _ := strings.Cut(key, " ")
		if id, ok := strings.CutPrefix(path, s.project.ID+"/"+repository+"/"); ok {
			ids = append(ids, id)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func (s *Server) listPackages(r request) (*artifactregistry.ListPackagesResponse, error) {
	if !s.hasBuildEnv(func(w buildEnv) bool { return w.repository == r.id }) {
		return nil, status.Error(codes.NotFound, "Requested entity was not found.")
	}
	ids, next := pageOf(s.packagesIn(r.id), r.Query.Get("pageToken"), s.pageSize())
	page := &artifactregistry.ListPackagesResponse{NextPageToken: next}
	for _, id := range ids {
		name := s.parent(r.region) + "/repositories/" + r.id + "/packages/" + strings.ReplaceAll(id, "/", "%2F")
		page.Packages = append(page.Packages, &artifactregistry.Package{Name: name})
	}
	return page, nil
}

func (s *Server) deletePackage(r request) (*artifactregistry.Operation, error) {
	id := strings.ReplaceAll(r.child, "%2F", "/")
	if !slices.Contains(s.packagesIn(r.id), id) {
		return nil, status.Error(codes.NotFound, "Requested entity was not found.")
	}
	prefix := imageKey(s.project.ID+"/"+r.id+"/"+id, "")
	maps.DeleteFunc(s.images, func(key string, _ *storedImage) bool { return strings.HasPrefix(key, prefix) })
	return &artifactregistry.Operation{Name: s.parent(r.region) + "/operations/delete-package"}, nil
}
