package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

// attributes is what the administrator needs before it can make anything.
type attributes struct {
	// lacks holds those of CREATEDB and CREATEROLE that the administrator does not have. A role does not inherit
	// them from the roles of which it is a member.
	lacks []string
	// isCloudSQLAdmin means that the administrator is a member of cloudSQLAdmins, which has both.
	isCloudSQLAdmin bool
}

func readAttributes(ctx context.Context, conn *pgx.Conn) (a attributes, _ error) {
	err := conn.QueryRow(ctx, `SELECT array_remove(ARRAY[
		CASE WHEN NOT (rolcreatedb OR rolsuper) THEN 'CREATEDB' END,
		CASE WHEN NOT (rolcreaterole OR rolsuper) THEN 'CREATEROLE' END], NULL),
		EXISTS (SELECT FROM pg_roles WHERE rolname = $1 AND pg_has_role(oid, 'MEMBER'))
		FROM pg_roles WHERE rolname = current_user`, cloudSQLAdmins).Scan(&a.lacks, &a.isCloudSQLAdmin)
	return a, err
}

func (a attributes) mayBeTaken() bool { return len(a.lacks) > 0 && a.isCloudSQLAdmin }

func (a attributes) alterRole(conn *pgx.Conn) string {
	return "ALTER ROLE " + ident(conn.Config().User) + " " + strings.Join(a.lacks, " ")
}

// take gives the administrator what it lacks. From PostgreSQL 16 on, that needs ADMIN OPTION on the administrator.
func (a attributes) take(ctx context.Context, conn *pgx.Conn) error {
	return run(ctx, conn, "SET LOCAL ROLE "+ident(cloudSQLAdmins), a.alterRole(conn))
}

// canTake tries take in a transaction that is rolled back.
func (a attributes) canTake(ctx context.Context, conn *pgx.Conn) (bool, error) {
	tx, err := conn.Begin(ctx)
	if err != nil {
		return false, err
	}
	refusal := a.take(ctx, conn)
	return refusal == nil, tx.Rollback(ctx)
}

// ensureAttributes lets a member of cloudSQLAdmins create databases and roles. Cloud SQL can give an IAM user
// that membership, but not the attributes.
func ensureAttributes(ctx context.Context, conn *pgx.Conn) error {
	a, err := readAttributes(ctx, conn)
	if err != nil || !a.mayBeTaken() {
		return err
	}
	if err = a.take(ctx, conn); hasCode(err, codeDenied) {
		return refused("the bot's user lacks %s, and the database server does not let %s give that (%v); "+
			"as an administrator of the server, run: %s", strings.Join(a.lacks, " and "), cloudSQLAdmins, err,
			a.alterRole(conn))
	}
	return err
}
