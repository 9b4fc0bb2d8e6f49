// Package postgres makes previews' databases on PostgreSQL 15 or later, as an administrator who has only
// CREATEDB and CREATEROLE. It classifies every error.
//
// Each database has two roles. The owner role cannot sign in. It owns the database, and its comment holds
// the marks. The login role is the preview's, and owns only what is inside the database. So a preview can
// neither change its marks, nor let others connect, nor drop its database.
//
// The administrator works from a home database that no preview can open. The home database holds the
// baseline schemas, and the advisory locks that put the writes to one database in order.
package postgres

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	operationPrefix = "postgres/"
	// awaitInterval is how often Await asks about a copy that another process started.
	awaitInterval = 250 * time.Millisecond
)

// Instances reaches Cloud SQL.
type Instances interface {
	// Dial returns an encrypted connection to the server's Instance. If the server has no User, the
	// connection carries the caller's own IAM credentials.
	Dial(ctx context.Context, server spec.DatabaseServer) (net.Conn, error)
	// User returns the name under which the caller's own account signs in.
	User(ctx context.Context) (string, error)
}

// Options say how the administrator signs in.
type Options struct {
	// Password reads a server's PasswordSecret, which is written as in the policy.
	Password func(ctx context.Context, secret string) (string, error)
	// Instances is needed only for a server with an Instance.
	Instances Instances
}

// Servers implements database.API.
type Servers struct {
	servers map[string]*server
}

// New makes no connection. Each server is first reached when it is first needed.
func New(servers []spec.DatabaseServer, options Options) *Servers {
	all := &Servers{servers: map[string]*server{}}
	for _, described := range servers {
		all.servers[described.ID()] = newServer(described, options)
	}
	return all
}

// Close closes the idle connections. A copy in progress goes on.
func (all *Servers) Close() {
	var closing sync.WaitGroup
	for _, s := range all.servers {
		closing.Go(s.close)
	}
	closing.Wait()
}

func (all *Servers) server(id string) (*server, error) {
	if s := all.servers[id]; s != nil {
		return s, nil
	}
	return nil, refused(
		"the database server %s is not in the policy; put it back in a rule until its previews are gone", id)
}

// IsOperation reports whether a name is one that Await takes.
func IsOperation(name string) bool { return strings.HasPrefix(name, operationPrefix) }

func operationName(ref spec.Ref) string { return operationPrefix + ref.Project + "/" + ref.Name }

// Await returns nil once a copy has ended, whether or not the copy succeeded.
func (all *Servers) Await(ctx context.Context, operation string) error {
	id, name, _ := strings.Cut(strings.TrimPrefix(operation, operationPrefix), "/")
	s, err := all.server(id)
	if err != nil {
		return err
	}
	for {
		ended := s.copyEnded(name)
		live, err := all.Get(ctx, spec.Ref{Project: id, Name: name})
		switch {
		case err == nil && live.Stage != spec.Copying, fault.Is(err, fault.NotFound):
			return nil
		case fault.Is(err, fault.Refused):
			return err
		}
		select {
		case <-ended:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(awaitInterval):
		}
	}
}
