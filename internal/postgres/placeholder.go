package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"

	"github.com/jackc/pgx/v5"
)

// MakeEmptyTemplate makes the first version of a template, with nothing in it. It needs no client program.
func (all *Servers) MakeEmptyTemplate(ctx context.Context, server, name string) error {
	s, err := all.server(server)
	if err != nil {
		return err
	}
	database := templatePrefix + name + "_" + strings.ToLower(rand.Text()[:suffixLength])
	mark, _ := json.Marshal(Template{Name: name, Version: 1}) // It holds only strings and numbers.
	return s.write(ctx, "the template "+name, func(ctx context.Context, conn *pgx.Conn) error {
		if err := run(ctx, conn, createDatabase(database, namesIn(conn).keeper, emptyTemplate)); err != nil {
			return err
		}
		return run(ctx, conn, "COMMENT ON DATABASE "+ident(database)+" IS "+literal(string(mark)))
	})
}

// DropTemplate drops a template's newest version, if there is one. Its clones are not affected.
func (all *Servers) DropTemplate(ctx context.Context, server, name string) error {
	s, err := all.server(server)
	if err != nil {
		return err
	}
	return s.write(ctx, "the template "+name, func(ctx context.Context, conn *pgx.Conn) error {
		templates, err := readTemplates(ctx, conn)
		if template, exists := templates[name]; err == nil && exists {
			return dropDatabase(ctx, conn, template.Database)
		}
		return err
	})
}
