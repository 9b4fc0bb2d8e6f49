package fakegoogle

import (
	"context"
	"net/http"
	"regexp"
	"slices"

	"google.golang.org/api/artifactregistry/v1"
	"google.golang.org/api/storage/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods with which an operator inspects buckets and image repositories.
const (
	GetBucket           wire.Op = "storage.buckets.get"
	GetRepository       wire.Op = "artifactregistry.repositories.get"
	GetRepositoryPolicy wire.Op = "artifactregistry.repositories.getIamPolicy"
)

func (s *Server) storageInspectionRoutes() []route {
	const bucket = `/storage/v1/b/(?P<id>[^/]+)`
	const repository = `/v1/projects/[^/]+/locations/[^/]+/repositories/(?P<id>[^/:]+)`
	on := func(pattern string) *regexp.Regexp { return regexp.MustCompile("^" + pattern + "$") }
	return []route{
		{on(`GET ` + bucket), GetBucket, false, s.inBucket(s.getBucket)},
		{on(`GET ` + bucket + `/iam/testPermissions`), TestPermissions, false, s.testBucketPermissions},
		{on(`GET ` + repository), GetRepository, false, rest(s, s.getRepository)},
		{on(`POST ` + repository + `:testIamPermissions`), TestPermissions, false, s.testPermissions},
		// The policy of every repository is empty.
		{on(`GET ` + repository + `:getIamPolicy`), GetRepositoryPolicy, false, rest(s,
			func(request) (artifactregistry.Policy, error) {
				return artifactregistry.Policy{}, nil
			})},
	}
}

func (s *Server) getBucket(r request) wire.Reply {
	return wire.JSON(http.StatusOK, map[string]string{"name": r.id, "projectNumber": s.project.Number})
}

func (s *Server) testBucketPermissions(ctx context.Context, r request) wire.Reply {
	token, _ := ctx.Value(tokenKey{}).(string)
	return s.inBucket(func(r request) wire.Reply {
		held := slices.DeleteFunc(slices.Clone(r.Query["permissions"]), func(permission string) bool {
			return slices.Contains(s.inspection.withheld, [3]string{s.inspection.callers[token], permission, r.id})
		})
		return wire.JSON(http.StatusOK, &storage.TestIamPermissionsResponse{Permissions: held})
	})(ctx, r)
}

func (s *Server) getRepository(r request) (*artifactregistry.Repository, error) {
	if !s.hasBuildEnv(func(w buildEnv) bool { return w.repository == r.id }) {
		return nil, status.Error(codes.NotFound, "Requested entity was not found.")
	}
	return &artifactregistry.Repository{Format: "DOCKER"}, nil
}
