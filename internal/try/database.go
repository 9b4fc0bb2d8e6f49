package try

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/postgres"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

// readDumps returns the path of each template's dump.
func readDumps(flags []string) (map[string]string, error) {
	dumps := map[string]string{}
	for i, flag := range flags {
		name, path, found := strings.Cut(flag, "=")
		if !found || path == "" || strings.Contains(flag, "://") || config.CheckTemplateName(name) != nil {
			return nil, fmt.Errorf("--template number %d must be NAME=PATH, with the name that the config's `from` gives", i+1)
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return nil, fmt.Errorf("--template %s: %s is not a file", name, path)
		}
		dumps[name] = path
	}
	return dumps, nil
}

// prepareDatabases gives the bot a server, with the templates that the databases come from.
func (s *session) prepareDatabases(ctx context.Context, databases []config.PlannedDatabase) error {
	for _, name := range slices.Sorted(maps.Keys(s.dumps)) {
		if !slices.ContainsFunc(databases, func(d config.PlannedDatabase) bool { return d.From == name }) {
			s.out.say("No database of the config comes from the template %s, so its dump is not used.", name)
		}
	}
	if len(databases) == 0 {
		return nil
	}
	if s.database == nil {
		if err := s.openDatabase(ctx); err != nil {
			return err
		}
	}
	for _, database := range databases {
		if database.From == "" || slices.Contains(s.database.made, database.From) {
			continue
		}
		if err := s.ensureTemplate(ctx, database); err != nil {
			return fmt.Errorf("the template %s: %w", database.From, err)
		}
	}
	return nil
}

func (s *session) openDatabase(ctx context.Context) (err error) {
	d := new(databaseServer)
	if s.Postgres == "" {
		err = d.startContainer(ctx, s)
	} else if d, err = parseServer(s.Postgres); err != nil {
		return err
	} else {
		d.connect()
	}
	if err == nil {
		err = d.check(ctx)
	}
	if err == nil {
		err = s.dropDatabases(ctx, d) // A run that was killed may have left some.
	}
	if err == nil {
		err = d.expose(ctx, s.engine.Bridge(ctx))
	}
	if err != nil {
		d.close()
		return err
	}
	s.world.Google.SetSecret(adminSecret, d.password)
	s.database = d
	return nil
}

// ensureTemplate never changes a template that the server had before this run.
func (s *session) ensureTemplate(ctx context.Context, database config.PlannedDatabase) error {
	d, name := s.database, database.From
	templates, err := d.client.Templates(ctx, d.ID())
	if err != nil {
		return err
	}
	_, exists := templates[name]
	switch dump := s.dumps[name]; {
	case exists && dump != "":
		return errors.New("the server has it already; leave out its --template, or refresh it with `bot database template`")
	case exists:
		return nil
	case dump != "":
		s.out.say("Loading the template %s from %s.", name, dump)
		_, err = d.client.MakeTemplate(ctx, d.ID(), postgres.Recipe{Name: name, From: dump})
	default:
		s.out.say("There is no dump for the template %s, so the database %s starts empty. "+
			"Give one as --template %[1]s=PATH.", name, database.Name)
		err = d.client.MakeEmptyTemplate(context.WithoutCancel(ctx), d.ID(), name)
	}
	if err == nil {
		d.made = append(d.made, name)
	}
	return err
}

// dropDatabases drops the pull request's databases and roles. The bot must not be working on them.
func (s *session) dropDatabases(ctx context.Context, d *databaseServer) error {
	lives, err := d.client.List(ctx, d.ID())
	for _, live := range lives {
		if live.Marks == s.owner().Mark(live.Marks.Service) {
			err = errors.Join(err, d.client.Drop(ctx, live))
		}
	}
	return err
}

// closeDatabase removes the container, or what this run made on a server that the user named.
func (s *session) closeDatabase() error {
	d := s.database
	defer d.close()
	if d.container != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), botTimeout)
	defer cancel()
	err := s.dropDatabases(ctx, d)
	for _, name := range d.made {
		err = errors.Join(err, d.client.DropTemplate(ctx, d.ID(), name))
	}
	if err != nil {
		return fmt.Errorf("a database or a template may be left on %s: %w", d.Address, err)
	}
	return nil
}

// reset asks the bot to make the databases again.
func (s *session) reset() {
	if !s.hasDatabases {
		s.out.say("\nThe config has no databases to reset. %s", prompt)
		return
	}
	s.out.say("\nMaking the databases again.")
	s.pull.Comment(fakegithub.Maintainer, "/preview reset")
}
