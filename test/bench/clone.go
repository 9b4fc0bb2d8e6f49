package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/previewbot/previewbot/internal/postgres"
	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/spec"
	pgtest "github.com/previewbot/previewbot/test/postgres"
)

const cloneMethod = "Clone: a real PostgreSQL on the same machine, with fsync on, and a template of %d MB in one " +
	"table. The bot's time runs from the opening of a pull request until the preview's role can sign in. The bare " +
	"statement is CREATE DATABASE with the same template and strategy (%s), in a session that is already open. The " +
	"two take turns to go first, each after a checkpoint. The stand-in's build lasts until the database is ready."

// cloneRun is a bot, and a server with the template "shop".
type cloneRun struct {
	*testbed
	template postgres.Template
	// conn is the superuser's.
	conn *pgx.Conn
}

func (b *bench) clone(ctx context.Context) (result, error) {
	figures := []figure{
		{name: "Pull request to a ready clone of a 1 GB template", unit: "x a bare CREATE DATABASE", goal: atMost(1.10)},
		{name: "Bare CREATE DATABASE of that template", unit: "s"},
		{name: "Part of the wait for the clone in which the build also ran", unit: "%"},
	}
	server, err := pgtest.Start(ctx, "fsync=on")
	if errors.Is(err, pgtest.ErrNotInstalled) {
		log.Print(err)
		return result{figures, "Clone: not measured, because " + err.Error() + "."}, nil
	}
	if err != nil {
		return result{}, err
	}
	defer server.Close()
	r := &cloneRun{}
	if r.conn, err = pgx.Connect(ctx, server.SuperuserURL("postgres")); err != nil {
		return result{}, err
	}
	defer r.conn.Close(ctx)
	if r.testbed, err = b.newTestbed(ctx, "clone", "BOT_BUILD_SERVICE_ACCOUNT="+sandbox.BuildAccount); err != nil {
		return result{}, err
	}
	defer r.close()
	// A page of 8 KiB holds seven rows.
	if err := r.start(ctx, server, size(b, 7<<17, 100)); err != nil {
		return result{}, err
	}
	for i := range size(b, b.runs, 1) {
		var bare, bot, beside time.Duration
		steps := []func() error{
			func() (err error) { bare, err = r.timeBare(ctx); return err },
			func() (err error) { bot, beside, err = r.timeBot(ctx, i+1); return err },
		}
		if i%2 == 1 {
			slices.Reverse(steps)
		}
		for _, step := range steps {
			if _, err := r.conn.Exec(ctx, "CHECKPOINT"); err != nil {
				return result{}, err
			}
			if err := step(); err != nil {
				return result{}, err
			}
		}
		figures[0].add(bot.Seconds() / bare.Seconds())
		figures[1].add(bare.Seconds())
		figures[2].add(100 * beside.Seconds() / bot.Seconds())
	}
	return result{figures, fmt.Sprintf(cloneMethod, r.template.Bytes/1e6, r.template.Strategy())}, nil
}

// start makes the template as an operator does, and starts the bot.
func (r *cloneRun) start(ctx context.Context, server *pgtest.Server, rows int) error {
	policy, dump := filepath.Join(r.program.Dir, "policy.yaml"), filepath.Join(r.program.Dir, "dump.sql")
	err := cmp.Or(
		os.WriteFile(policy, fmt.Appendf(nil, "rules:\n  - repositories: [acme/shop]\n    database_templates: [shop]\n"+
			"    database: {address: '%s', user: %s, password_secret: %s, sslmode: disable}\n",
			server.Address, pgtest.Admin, pgtest.PasswordSecret), 0o600),
		os.WriteFile(dump, fmt.Appendf(nil,
			"CREATE TABLE orders AS SELECT id, repeat(md5(id::text), 32) AS note FROM generate_series(1, %d) id;", rows), 0o600))
	if err != nil {
		return err
	}
	r.AddBuildEnvs()
	r.Google.AddSecret(pgtest.PasswordSecret, server.Password)
	r.program.Env = append(r.program.Env, "BOT_POLICY="+policy, "PATH="+server.Path())
	if _, err := r.Run(ctx, r.program, "database", "template", "shop", "--from", dump); err != nil {
		return err
	}
	adapter := postgres.New([]spec.DatabaseServer{server.Spec()}, postgres.Options{
		Password: func(context.Context, string) (string, error) { return server.Password, nil },
	})
	defer adapter.Close()
	templates, err := adapter.Templates(ctx, server.Address)
	if err != nil {
		return err
	}
	r.template = templates["shop"]
	// The first copy reads the template from disk, and is not a sample.
	if _, err := r.timeBare(ctx); err != nil {
		return err
	}
	return r.serve(ctx)
}

func (r *cloneRun) timeBare(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	_, err := r.conn.Exec(ctx, "CREATE DATABASE bare TEMPLATE "+r.template.Database+" STRATEGY "+r.template.Strategy())
	took := time.Since(began)
	if err == nil {
		_, err = r.conn.Exec(ctx, "DROP DATABASE bare")
	}
	return took, err
}

// timeBot returns the time until a new pull request's database is ready, and for how much of it the build ran.
func (r *cloneRun) timeBot(ctx context.Context, number int) (took, beside time.Duration, _ error) {
	buildBegan, ready := make(chan time.Time, 1), make(chan struct{})
	r.Google.OnBuild(func(ctx context.Context, _ fakegoogle.Build) fakegoogle.BuildResult {
		buildBegan <- time.Now()
		select {
		case <-ready:
		case <-ctx.Done():
		}
		return fakegoogle.BuildResult{}
	})
	began := time.Now()
	pull, err := r.Open(number, sandbox.Change{
		Config: "services:\n  backend:\n    build: .\n    secrets: {DATABASE_URL: {database: main}}\n" +
			"databases: {main: {from: shop}}\n",
		Files: fakegithub.Files{"Dockerfile": fmt.Sprintf("FROM scratch\nENV NUMBER=%d\n", number)},
	})
	if err == nil {
		err = r.awaitRoles(ctx, "rolcanlogin", 1)
	}
	readyAt := time.Now()
	close(ready)
	if err != nil {
		return 0, 0, err
	}
	if _, err := r.finish(ctx, "ready", pull); err != nil {
		return 0, 0, err
	}
	if len(buildBegan) == 0 {
		return 0, 0, errors.New("the preview is ready, and nothing was built")
	}
	pull.Close()
	return readyAt.Sub(began), max(0, readyAt.Sub(<-buildBegan)), r.awaitRoles(ctx, "true", 0)
}

// awaitRoles waits until so many of the previews' login roles meet a condition.
func (r *cloneRun) awaitRoles(ctx context.Context, condition string, want int) (err error) {
	waited := r.until(ctx, fmt.Sprintf("%d roles have %s", want, condition), func() bool {
		var count int
		err = r.conn.QueryRow(ctx, "SELECT count(*) FROM pg_roles WHERE rolname ~ '^preview_' AND "+condition).Scan(&count)
		return err != nil || count == want
	})
	return cmp.Or(waited, err)
}
