package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	minVersion = 150000
	// sharedMark is the comment of the roles that belong to no single preview.
	sharedMark = "Previewbot uses this role for templates and for its own database."
)

// names are what one administrator keeps on a server. Installations with different administrators can
// share a server.
type names struct {
	// home is the home database.
	home string
	// keeper owns the home database and the templates.
	keeper string
	// content owns what is inside the templates. It must own no database, because REASSIGN OWNED in a
	// clone would hand that database to a preview.
	content string
}

func namesOf(admin string) names {
	id := digest(admin, 8)
	return names{home: "previewbot_home_" + id, keeper: "previewbot_keeper_" + id, content: "previewbot_content_" + id}
}

func namesIn(conn *pgx.Conn) names { return namesOf(conn.Config().User) }

// ensureHome makes the shared roles, the home database and its table. Every step can be repeated.
func (s *server) ensureHome(ctx context.Context, own names) error {
	createTable := func(conn *pgx.Conn) error {
		var isOurs bool
		err := conn.QueryRow(ctx, `SELECT pg_get_userbyid(datdba) = $1 FROM pg_database WHERE datname = $2`,
			own.keeper, own.home).Scan(&isOurs)
		if err != nil {
			return err
		}
		if !isOurs {
			return refused("the server has a database named %s that is not Previewbot's", own.home)
		}
		return run(ctx, conn, "SET lock_timeout = 0", "SELECT pg_advisory_xact_lock(0)",
			"CREATE SCHEMA IF NOT EXISTS previewbot",
			"CREATE TABLE IF NOT EXISTS previewbot.baselines (database text PRIMARY KEY, schema text NOT NULL)")
	}
	err := s.inside(ctx, own.home, createTable)
	if !hasCode(err, codeNoDatabase, codeNotAccepting) {
		return err
	}
	if err := s.inside(ctx, "postgres", func(conn *pgx.Conn) error { return createHome(ctx, conn, own) }); err != nil {
		return err
	}
	return s.inside(ctx, own.home, createTable)
}

func createHome(ctx context.Context, conn *pgx.Conn, own names) error {
	var version int
	if err := conn.QueryRow(ctx, "SELECT current_setting('server_version_num')::int").Scan(&version); err != nil {
		return err
	}
	if version < minVersion {
		return refused("the database server runs PostgreSQL %d; Previewbot needs 15 or later", version/10000)
	}
	if err := run(ctx, conn, "SET lock_timeout = 0"); err != nil {
		return err
	}
	if err := lock(ctx, conn, own.home); err != nil {
		return err
	}
	if err := ensureAttributes(ctx, conn); err != nil {
		return err
	}
	marked, err := column(ctx, conn, `SELECT rolname FROM pg_roles
		WHERE rolname IN ($1, $2) AND shobj_description(oid, 'pg_authid') = $3`, own.keeper, own.content, sharedMark)
	if err != nil {
		return err
	}
	for _, role := range []string{own.keeper, own.content} {
		if slices.Contains(marked, role) {
			continue
		}
		if err := run(ctx, conn, createRole(role, sharedMark)...); err != nil {
			return err
		}
	}
	err = run(ctx, conn, createDatabase(own.home, own.keeper, emptyTemplate))
	if err != nil && !hasCode(err, codeDatabaseExists) {
		return err
	}
	owners, err := column(ctx, conn, `SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = $1`, own.home)
	if err != nil {
		return err
	}
	if !slices.Contains(owners, own.keeper) {
		return refused("the server has a database named %s that is not Previewbot's", own.home)
	}
	return run(ctx, conn, openDatabase(own.home)...)
}
