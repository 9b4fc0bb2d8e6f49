package gcp

import (
	"context"
	"strconv"
)

// Only an operator's commands make the calls in this file. The server makes none of them.

// RepositoryResource names projects/P/locations/L/repositories/R.
func RepositoryResource(name string) Resource { return Resource{"artifactregistry", "v1/" + name} }

// LackingOnBucket is Lacking for Cloud Storage, whose call has its own shape.
func (c *Connection) LackingOnBucket(ctx context.Context, bucket string, permissions ...string) ([]string, error) {
	service, err := c.storage(ctx)
	if err != nil {
		return nil, err
	}
	return call(ctx, func(ctx context.Context) ([]string, error) {
		held, err := service.Buckets.TestIamPermissions(bucket, permissions).Context(ctx).Do()
		if err != nil {
			return nil, storageError(err)
		}
		return notHeld(permissions, held.Permissions), nil
	})
}

// BucketOwner returns the number of the project that a bucket belongs to.
func (c *Connection) BucketOwner(ctx context.Context, bucket string) (string, error) {
	service, err := c.storage(ctx)
	if err != nil {
		return "", err
	}
	return call(ctx, func(ctx context.Context) (string, error) {
		found, err := service.Buckets.Get(bucket).Context(ctx).Do()
		if err != nil {
			return "", storageError(err)
		}
		return strconv.FormatUint(found.ProjectNumber, 10), nil
	})
}

// RepositoryFormat returns what a repository holds, such as DOCKER.
func (c *Connection) RepositoryFormat(ctx context.Context, repository Resource) (string, error) {
	reply, err := callJSON[struct{ Format string }](ctx, c, repository.api, repository.path, nil)
	return reply.Format, err
}

// RepositoryMembers returns whoever has a role on the repository itself.
func (c *Connection) RepositoryMembers(ctx context.Context, repository Resource) (members []string, _ error) {
	reply, err := callJSON[struct{ Bindings []struct{ Members []string } }](ctx, c, repository.api,
		repository.path+":getIamPolicy", nil)
	for _, binding := range reply.Bindings {
		members = append(members, binding.Members...)
	}
	return members, err
}
