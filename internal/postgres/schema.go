package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/spec"
)

// maxObjects bounds the tables, columns and indexes that are compared. With the bounds in schemaQuery,
// it also bounds a baseline's size.
const maxObjects = 50_000

// schemaQuery reads only the catalogs, and takes no lock on a table. So it runs none of a preview's code, and
// does not wait for a preview's transaction. An expression is compared by a hash of its stored form, without
// the positions in the original statement.
const schemaQuery = `
WITH tables AS (
	SELECT c.oid, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END AS prefix, relname
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
	AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
)
SELECT 'table', prefix || relname, prefix || relname, '', '' FROM tables
UNION ALL
SELECT 'column', prefix || relname, prefix || relname || '.' || attname,
	left(regexp_replace(format_type(atttypid, atttypmod), '^public\.', ''), 150)
		|| CASE WHEN attnotnull THEN ' not null' ELSE '' END,
	coalesce(left(md5(regexp_replace(adbin::text, ':location -?\d+', '', 'g')), 8), '')
FROM tables t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = t.oid AND adnum = attnum
UNION ALL
SELECT 'index', prefix || t.relname, prefix || i.relname,
	left(CASE WHEN indisunique THEN 'unique ' ELSE '' END || amname || ' on ' || prefix || t.relname || ' (' || (
		SELECT string_agg(coalesce(attname, 'expression'), ', ' ORDER BY place)
		FROM unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place)
		LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = number
	) || ')' || CASE WHEN indpred IS NULL THEN '' ELSE ', partial' END, 150),
	left(md5(regexp_replace(concat(indexprs, indpred, indoption), ':location -?\d+', '', 'g')), 8)
FROM tables t JOIN pg_index ON indrelid = t.oid JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = i.relam
LIMIT $1`

// object is a table, a column or an index. Rest is a hash of what Detail does not show.
type object struct {
	Kind   string `json:"k"`
	Table  string `json:"t"`
	Name   string `json:"n"`
	Detail string `json:"d,omitempty"`
	Rest   string `json:"r,omitempty"`
}

// schema is nil if it has more than maxObjects.
type schema []object

func readSchema(ctx context.Context, conn *pgx.Conn) (schema, error) {
	rows, _ := conn.Query(ctx, schemaQuery, maxObjects+1) // The rows carry the error.
	objects, err := pgx.AppendRows(schema{}, rows, pgx.RowToStructByPos[object])
	if err != nil || len(objects) > maxObjects {
		return nil, err
	}
	return objects, nil
}

func storeBaseline(database string, baseline schema) string {
	text, _ := json.Marshal(baseline) // It holds only strings.
	return "INSERT INTO previewbot.baselines VALUES (" + literal(database) + ", " + literal(string(text)) +
		") ON CONFLICT (database) DO UPDATE SET schema = excluded.schema"
}

// SchemaChanges implements database.API. If the schemas cannot be compared, the only change says why.
func (all *Servers) SchemaChanges(ctx context.Context, ref spec.Ref) (changes []spec.SchemaChange, _ error) {
	s, err := all.server(ref.Project)
	if err != nil {
		return nil, err
	}
	err = s.write(ctx, ref.Name, func(ctx context.Context, home *pgx.Conn) error {
		f, err := look(ctx, home, ref.Name)
		if err != nil {
			return err
		}
		if !f.isCreated() || f.live(ref).Marks == (spec.Marks{}) {
			return notFound(ref.Name)
		}
		stored, err := column(ctx, home, "SELECT schema FROM previewbot.baselines WHERE database = $1", ref.Name)
		if err != nil {
			return err
		}
		var before schema
		if len(stored) == 0 || json.Unmarshal([]byte(stored[0]), &before) != nil {
			changes = notCompared("the server has lost the schema that the database began with")
			return nil
		}
		return s.inside(ctx, ref.Name, func(conn *pgx.Conn) error {
			after, err := readSchema(ctx, conn)
			if err == nil {
				changes = compare(before, after)
			}
			return err
		})
	})
	return changes, err
}

func notCompared(reason string) []spec.SchemaChange {
	return []spec.SchemaChange{{Action: spec.Changed, Object: "table", Name: "*", Detail: "not compared: " + reason}}
}

// compare returns the changes by table. A dropped table stands for its columns and indexes.
func compare(before, after schema) (changes []spec.SchemaChange) {
	if before == nil || after == nil {
		return notCompared(fmt.Sprintf("more than %d tables, columns and indexes", maxObjects))
	}
	type key struct{ kind, table, name string }
	index := func(objects schema) map[key]object {
		byKey := make(map[key]object, len(objects))
		for _, o := range objects {
			byKey[key{o.Kind, o.Table, o.Name}] = o
		}
		return byKey
	}
	old, current := index(before), index(after)
	order := map[string]int{"table": 0, "column": 1, "index": 2}
	all := slices.Concat(before, after)
	byPlace := func(a, b object) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(order[a.Kind], order[b.Kind]), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(all, byPlace)
	for _, o := range slices.CompactFunc(all, func(a, b object) bool { return byPlace(a, b) == 0 }) {
		was, existed := old[key{o.Kind, o.Table, o.Name}]
		is, exists := current[key{o.Kind, o.Table, o.Name}]
		_, tableExists := current[key{"table", o.Table, o.Table}]
		change := spec.SchemaChange{Action: spec.Changed, Object: o.Kind, Name: o.Name}
		switch {
		case was == is, !tableExists && o.Kind != "table":
			continue
		case !existed:
			change.Action, change.Detail = spec.Added, is.Detail
		case !exists:
			change.Action, change.Detail = spec.Dropped, was.Detail
		case was.Detail != is.Detail:
			change.Detail = "from " + was.Detail + " to " + is.Detail
		case o.Kind == "column":
			change.Detail = "another default"
		default:
			change.Detail = "another definition"
		}
		changes = append(changes, change)
	}
	return changes
}
