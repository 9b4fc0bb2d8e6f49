package gcp

import (
	"context"
	"strings"

	"google.golang.org/api/artifactregistry/v1"

	"github.com/previewbot/previewbot/internal/spec"
)

// slash is how Artifact Registry writes a slash within a package's id.
const slash = "%2F"

// Images is the packages in the build environments' repositories. A package holds every
// image and cached layer of one service.
type Images struct {
	packages *artifactregistry.ProjectsLocationsRepositoriesPackagesService
}

// NewImages returns the adapter.
func NewImages(ctx context.Context, c *Connection) (*Images, error) {
	service, err := artifactregistry.NewService(ctx, c.rest("artifactregistry")...)
	if err != nil {
		return nil, err
	}
	return &Images{packages: service.Projects.Locations.Repositories.Packages}, nil
}

// List returns every package in a build environment's repository.
func (i *Images) List(ctx context.Context, buildEnv spec.BuildEnv) ([]spec.Ref, error) {
	ref := spec.Ref{Project: buildEnv.Project, Region: buildEnv.Region}
	parent := location(ref) + "/repositories/" + buildEnv.Repository()
	return allPages(ctx, func(ctx context.Context, token string) (refs []spec.Ref, _ string, _ error) {
		got, err := i.packages.List(parent).PageSize(1000).PageToken(token).Context(ctx).Do()
		if err != nil {
			return nil, "", err
		}
		for _, found := range got.Packages {
			ref.Name = buildEnv.Repository() + "/" + strings.ReplaceAll(lastSegment(found.Name), slash, "/")
			refs = append(refs, ref)
		}
		return refs, got.NextPageToken, nil
	})
}

// Delete starts to delete a package, and is NotFound once it is gone.
func (i *Images) Delete(ctx context.Context, ref spec.Ref) error {
	repository, id, _ := strings.Cut(ref.Name, "/")
	name := location(ref) + "/repositories/" + repository + "/packages/" + strings.ReplaceAll(id, "/", slash)
	_, err := call(ctx, func(ctx context.Context) (*artifactregistry.Operation, error) {
		return i.packages.Delete(name).Context(ctx).Do()
	})
	return err
}
