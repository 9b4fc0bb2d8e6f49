package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/fault"
)

// Inspection is what an operator needs to know about a server.
type Inspection struct {
	// User is the administrator. Lacks holds those of CREATEDB and CREATEROLE that it does not have.
	User  string
	Lacks []string
	// Version is the major version.
	Version   int
	Supported bool
	Templates map[string]Template
	// Public names the databases to which every role may connect, apart from those that a new server has.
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
		// A role does not inherit these two attributes from the roles of which it is a member.
		err := conn.QueryRow(ctx, `SELECT rolname, current_setting('server_version_num')::int, array_remove(ARRAY[
			CASE WHEN NOT (rolcreatedb OR rolsuper) THEN 'CREATEDB' END,
			CASE WHEN NOT (rolcreaterole OR rolsuper) THEN 'CREATEROLE' END], NULL)
			FROM pg_roles WHERE rolname = current_user`).Scan(&found.User, &version, &found.Lacks)
		if err != nil {
			return err
		}
		found.Version, found.Supported = version/10000, version >= minVersion
		if found.Templates, err = readTemplates(ctx, conn); err != nil {
			return err
		}
		found.Public, err = column(ctx, conn, `SELECT datname FROM pg_database
			WHERE datallowconn AND has_database_privilege('public', oid, 'CONNECT')
			AND datname NOT IN ('postgres', 'template1', 'cloudsqladmin') ORDER BY 1`)
		return err
	})
	return found, s.classify(err, fault.Throttled)
}
