package postgres

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// Template is one version of a template. A refresh makes a new database, so it never touches the database
// that a clone is reading. The database's comment is the Template as JSON, and is written last.
type Template struct {
	Name string `json:"template"`
	// Version counts the refreshes. Only the highest is cloned.
	Version int   `json:"version"`
	Bytes   int64 `json:"bytes"`
	// Database is the name on the server.
	Database string `json:"-"`
	busy     bool
}

// Strategy returns the STRATEGY with which the template is cloned.
func (t Template) Strategy() string {
	if t.Bytes >= fileCopyFrom {
		return "FILE_COPY"
	}
	return "WAL_LOG"
}

// Templates returns the templates that can be cloned on a server, by name.
func (all *Servers) Templates(ctx context.Context, server string) (templates map[string]Template, _ error) {
	s, err := all.server(server)
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		templates, err = readTemplates(ctx, conn)
		return err
	})
	return templates, err
}

func readTemplates(ctx context.Context, conn *pgx.Conn) (map[string]Template, error) {
	// An autovacuum worker has no user, and gives way to a clone.
	rows, _ := conn.Query(ctx, `SELECT datname, coalesce(shobj_description(d.oid, 'pg_database'), ''),
		EXISTS (SELECT FROM pg_stat_activity WHERE datid = d.oid AND usesysid IS NOT NULL)
		FROM pg_database d WHERE pg_get_userbyid(datdba) = $1`, namesIn(conn).keeper)
	templates := map[string]Template{}
	var database, comment string
	var busy bool
	_, err := pgx.ForEachRow(rows, []any{&database, &comment, &busy}, func() error {
		t := Template{Database: database, busy: busy}
		if json.Unmarshal([]byte(comment), &t) == nil && t.Version > templates[t.Name].Version {
			templates[t.Name] = t
		}
		return nil
	})
	return templates, err
}
