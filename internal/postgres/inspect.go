package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/fault"
)

// Inspection is what an operator needs to know about a server.
type Inspection struct {
	// User is the administrator. Lacks holds those of CREATEDB and CREATEROLE that it neither has nor will take.
	User  string
	Lacks []string
	// Version is the major version.
	Version   int
	Supported bool
	Templates map[string]Template
	// Public names the databases to which every role may connect, apart from postgres and Cloud SQL's own.
	Public []string
}

// Inspect signs in to a server, and changes nothing there. It does not need the home database.
func (all *Servers) Inspect(ctx context.Context, server string) (found Inspection, _ error) {
	s, err := all.server(server)
	if err != nil {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+readTimeout)
	defer cancel()
	err = s.inside(ctx, "postgres", func(conn *pgx.Conn) error {
		var version int
		err := conn.QueryRow(ctx, "SELECT current_user, current_setting('server_version_num')::int").
			Scan(&found.User, &version)
		if err == nil {
			found.Lacks, err = lastingLacks(ctx, conn)
		}
		if err != nil {
			return err
		}
		found.Version, found.Supported = version/10000, version >= minVersion
		if found.Templates, err = readTemplates(ctx, conn); err != nil {
			return err
		}
		found.Public, err = column(ctx, conn, `SELECT datname FROM pg_database
			WHERE datallowconn AND has_database_privilege('public', oid, 'CONNECT')
			AND datname NOT IN ('postgres', 'cloudsqladmin') ORDER BY 1`)
		return err
	})
	return found, s.classify(err, fault.Throttled)
}

// lastingLacks returns the attributes that the administrator lacks, and will not take when it makes the home database.
func lastingLacks(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	a, err := readAttributes(ctx, conn)
	if err != nil || !a.mayBeTaken() {
		return a.lacks, err
	}
	homes, err := column(ctx, conn, "SELECT datname FROM pg_database WHERE datname = $1 AND datallowconn",
		namesIn(conn).home)
	if err != nil || len(homes) > 0 {
		return a.lacks, err
	}
	if can, err := a.canTake(ctx, conn); !can {
		return a.lacks, err
	}
	return nil, nil
}
