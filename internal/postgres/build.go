package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/config"
)

const (
	templatePrefix = "previewbot_template_"
	suffixLength   = 8
	loaderMark     = "Previewbot loads a template as this role, and then drops the role."
	// cloudSQLAdmins may create the extensions that are not trusted.
	cloudSQLAdmins = "cloudsqlsuperuser"
)

// Recipe says how to make a template.
type Recipe struct {
	Name string
	// From is a dump file, a postgresql:// URL, or the name of a database on the same server.
	From string
	// Mask is a file of SQL that runs before the template can be cloned. It may be empty.
	Mask string
	// Progress gets a line for each step. It may be nil.
	Progress io.Writer
}

// build is one run of MakeTemplate.
type build struct {
	*server
	Recipe
	// home holds the lock on the template's name.
	home *pgx.Conn
	// loader runs the dump and the mask, so that neither runs with the administrator's rights over the previews.
	loader login
}

// MakeTemplate makes or refreshes a template with psql, pg_dump and pg_restore from PATH. Clones use the
// previous version until the new one is complete. If the run fails, the previous version stays.
func (all *Servers) MakeTemplate(ctx context.Context, server string, recipe Recipe) (made Template, _ error) {
	s, err := all.server(server)
	if err != nil {
		return made, err
	}
	if err := config.CheckTemplateName(recipe.Name); err != nil {
		return made, fmt.Errorf("%q %w", recipe.Name, err)
	}
	if recipe.Progress == nil {
		recipe.Progress = io.Discard
	}
	b := &build{server: s, Recipe: recipe}
	mask, err := readMask(recipe.Mask)
	if err != nil {
		return made, err
	}
	// The first contact creates the home database, which a busy server cannot do in the time that a pass
	// allows. If this fails, the next call meets the same error and explains it.
	_, _ = s.openPool(ctx)
	source, err := b.findSource(ctx)
	if err != nil {
		return made, err
	}
	if err := b.begin(ctx); err != nil {
		return made, err
	}
	if err = b.sweep(ctx); err == nil {
		made, err = b.make(ctx, source, mask)
	}
	return made, errors.Join(err, b.end(context.WithoutCancel(ctx)))
}

// begin takes the lock on the template's name.
func (b *build) begin(ctx context.Context) error {
	admin, err := b.admin(ctx)
	if err != nil {
		return err
	}
	b.loader = login{user: "previewbot_loader_" + digest(admin.user+"/"+b.Name, 16), password: rand.Text()}
	if b.home, err = b.connect(ctx, namesOf(admin.user).home, map[string]string{"idle_session_timeout": "0"}); err != nil {
		return err
	}
	if err = lock(ctx, b.home, "the template "+b.Name); err == nil {
		err = run(ctx, b.home, "SET lock_timeout = 0") // The drop of an old version waits for its clones.
	}
	if err != nil {
		b.home.Close(ctx)
	}
	return err
}

// end removes what the run no longer needs, also after an interrupt.
func (b *build) end(ctx context.Context) (err error) {
	if b.home.IsClosed() {
		err = b.begin(ctx)
	}
	if err == nil {
		err = b.sweep(ctx)
		release(ctx, b.home)
	}
	if err != nil {
		return fmt.Errorf("remove the databases that cannot be cloned (the next run tries again): %w", err)
	}
	return nil
}

// sweep drops the loader, and each database of this template but the current version.
func (b *build) sweep(ctx context.Context) error {
	loaders, err := column(ctx, b.home, `SELECT rolname FROM pg_roles
		WHERE rolname = $1 AND shobj_description(oid, 'pg_authid') = $2`, b.loader.user, loaderMark)
	if err == nil && len(loaders) > 0 {
		err = b.lockOut(ctx, b.home, b.loader.user)
	}
	if err != nil {
		return err
	}
	templates, err := readTemplates(ctx, b.home)
	if err != nil {
		return err
	}
	unused, err := column(ctx, b.home, `SELECT datname FROM pg_database
		WHERE pg_get_userbyid(datdba) = $1 AND left(datname, -$2::int) = $3 AND datname <> $4`,
		namesIn(b.home).keeper, suffixLength, b.prefix(), templates[b.Name].Database)
	if err != nil {
		return err
	}
	for _, database := range unused {
		if err := dropDatabase(ctx, b.home, database); err != nil {
			return err
		}
	}
	if len(loaders) == 0 {
		return nil
	}
	return b.dropRoles(ctx, b.home, loaders...)
}

func (b *build) prefix() string { return templatePrefix + b.Name + "_" }

func (b *build) make(ctx context.Context, source dump, mask string) (Template, error) {
	if err := b.createLoader(ctx); err != nil {
		return Template{}, err
	}
	fmt.Fprintln(b.Progress, "Loading the data.")
	database, err := b.load(ctx, source)
	if err != nil {
		return Template{}, fmt.Errorf("load the data: %w", err)
	}
	if mask != "" {
		fmt.Fprintln(b.Progress, "Masking the data.")
		// One transaction also commits a mask that has BEGIN and lacks COMMIT.
		if err := b.psql(ctx, database, strings.NewReader(mask), "--single-transaction"); err != nil {
			return Template{}, fmt.Errorf("run %s: %w", b.Mask, err)
		}
		// The old values are still in materialized views, the planner's statistics and dead rows. A dump has none.
		fmt.Fprintln(b.Progress, "Copying the masked data.")
		if database, err = b.load(ctx, b.dumpOf(b.loader, database)); err != nil {
			return Template{}, fmt.Errorf("copy the masked data: %w", err)
		}
	}
	// Otherwise every clone would begin with this work.
	if err := b.psql(ctx, database, strings.NewReader("VACUUM (FREEZE, ANALYZE)")); err != nil {
		return Template{}, err
	}
	return b.publish(ctx, database)
}

func (b *build) createLoader(ctx context.Context) error {
	secret, err := verifier(b.loader.password)
	if err != nil {
		return err
	}
	groups, err := column(ctx, b.home, `SELECT rolname FROM pg_roles WHERE rolname = $1 AND pg_has_role(oid, 'MEMBER')`,
		cloudSQLAdmins)
	if err != nil {
		return err
	}
	name := ident(b.loader.user)
	statements := append(createRole(b.loader.user, loaderMark), "ALTER ROLE "+name+" LOGIN PASSWORD "+literal(secret))
	for _, group := range groups {
		statements = append(statements, "GRANT "+ident(group)+" TO "+name)
	}
	return run(ctx, b.home, statements...)
}

// load returns a new database with the dump's contents. The database has no mark, so it is never cloned.
func (b *build) load(ctx context.Context, source dump) (string, error) {
	// If a host keeps the schema public of template0 for itself, its users are meant to start from template1.
	for _, from := range []string{emptyTemplate, openTemplate} {
		database, own := b.prefix()+strings.ToLower(rand.Text()[:suffixLength]), namesIn(b.home)
		if err := b.startFrom(ctx, from, database); err != nil {
			return "", err
		}
		err := run(ctx, b.home, append(openDatabase(database),
			"GRANT ALL ON DATABASE "+ident(database)+" TO "+ident(b.loader.user)+", "+ident(own.content))...)
		if err != nil {
			return "", err
		}
		var hasPublic bool
		err = b.inside(ctx, database, func(conn *pgx.Conn) (err error) {
			hasPublic, err = reassign(ctx, conn, own.content, b.loader.user)
			return err
		})
		if err != nil {
			return "", err
		}
		if hasPublic {
			return database, b.restore(ctx, source, database)
		}
	}
	return "", errors.New("the administrator does not own the schema public of a new database")
}

// startFrom copies one of the server's own templates, unless a preview has left something there. Every clone would
// inherit that, and the preview's role could not be dropped while a closed template refers to the role.
func (b *build) startFrom(ctx context.Context, from, database string) error {
	const fix = "as its owner, run REVOKE CONNECT ON DATABASE " + openTemplate + " FROM PUBLIC"
	check := func(name string) error {
		roles, err := column(ctx, b.home, `SELECT DISTINCT rolname FROM pg_shdepend
			JOIN pg_database d ON d.oid = dbid JOIN (`+previewRoles()+`) r ON r.oid = refobjid
			WHERE refclassid = 'pg_authid'::regclass AND datname = $1 ORDER BY 1`, name)
		if err == nil && len(roles) > 0 {
			return fmt.Errorf("templates on this server start from %s, which holds objects or privileges of %s; "+
				"%s, and then remove or reset those previews", from, strings.Join(roles, ", "), fix)
		}
		return err
	}
	if err := check(from); err != nil {
		return err
	}
	err := run(ctx, b.home, createDatabase(database, namesIn(b.home).keeper, from))
	if hasCode(err, codeInUse) {
		return fmt.Errorf("someone is connected to %s; %s, and end that session: %w", from, fix, err)
	}
	if err != nil {
		return err
	}
	return check(database) // A preview may have written since the first check.
}

// publish closes a database to everyone, and then marks it as the template's newest version.
func (b *build) publish(ctx context.Context, database string) (Template, error) {
	if err := b.lockOut(ctx, b.home, b.loader.user); err != nil {
		return Template{}, err
	}
	err := b.inside(ctx, database, func(conn *pgx.Conn) error {
		if _, err := reassign(ctx, conn, b.loader.user, namesIn(conn).content); err != nil {
			return err
		}
		return run(ctx, conn, "SET LOCAL lock_timeout = 0", "DROP OWNED BY "+ident(b.loader.user))
	})
	if err != nil {
		return Template{}, err
	}
	if err := run(ctx, b.home, "ALTER DATABASE "+ident(database)+" ALLOW_CONNECTIONS false"); err != nil {
		return Template{}, err
	}
	// A session that is still closing would make the template look busy.
	err = run(ctx, b.home, `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
		WHERE usename IN (current_user, `+literal(b.loader.user)+`) AND datname = `+literal(database))
	if err != nil {
		return Template{}, err
	}
	templates, err := readTemplates(ctx, b.home)
	if err != nil {
		return Template{}, err
	}
	made := Template{Name: b.Name, Version: templates[b.Name].Version + 1, Database: database}
	if err := b.home.QueryRow(ctx, "SELECT pg_database_size($1::name)", database).Scan(&made.Bytes); err != nil {
		return Template{}, err
	}
	mark, _ := json.Marshal(made) // It holds only strings and numbers.
	if err := run(ctx, b.home, "COMMENT ON DATABASE "+ident(database)+" IS "+literal(string(mark))); err != nil {
		return Template{}, err
	}
	return made, nil
}

// findSource checks From before anything is made.
func (b *build) findSource(ctx context.Context) (dump, error) {
	var owners []string
	err := b.read(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if strings.Contains(b.From, "://") {
			return nil // A URL can hold a password, which must stay out of the server's log.
		}
		owners, err = column(ctx, conn, `SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname::text = $1`, b.From)
		return err
	})
	switch isOwn := func(role string) bool { return strings.HasPrefix(role, "previewbot_") }; {
	case err != nil:
		return nil, err
	case strings.Contains(b.From, "://"):
		return dumpOfURL(b.From)
	case isFile(b.From) && len(owners) > 0:
		return nil, fmt.Errorf("%s is both a file and a database; write ./%[1]s for the file", b.From)
	case isFile(b.From):
		return dumpOfFile(b.From), nil
	case len(owners) == 0:
		return nil, fmt.Errorf("%q is not a dump file, a postgresql:// URL or a database on %s", b.From, b.ID())
	case slices.ContainsFunc(owners, isOwn):
		return nil, fmt.Errorf("%s is a preview's database or Previewbot's own, and cannot be a template's source", b.From)
	}
	admin, err := b.admin(ctx)
	return b.dumpOf(admin, b.From), err
}
