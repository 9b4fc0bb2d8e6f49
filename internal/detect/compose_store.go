package detect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// throwawayPassword replaces the password of a sidecar, which only its own instance can reach. It is
// long and varied enough for the images that check.
const throwawayPassword = "Throwaway-1"

// composeStore describes a kind of database, cache or queue.
type composeStore struct {
	image       *regexp.Regexp
	port        int
	cpu, memory string
	// words are in the names of variables that locate it, or in the schemes of its URLs.
	words []string
}

var (
	postgresStore = &composeStore{regexp.MustCompile(`^(?:postgres(?:ql)?|postgis|pgvector|timescaledb.*)$`), 5432,
		"", "", []string{"postgres", "postgresql", "pg", "pghost", "db", "database", "sql"}}
	redisStore = &composeStore{regexp.MustCompile(`^(?:redis(?:mod|-stack(?:-server)?)?|valkey|keydb|dragonfly)$`), 6379,
		"0.25", "256Mi", []string{"redis", "valkey"}}
	mysqlStore = &composeStore{regexp.MustCompile(`^(?:mysql(?:-server)?|mariadb|percona(?:-server)?)$`), 3306,
		"", "1Gi", []string{"mysql", "mysql2", "mariadb", "db", "database"}}
	composeStores = []*composeStore{
		postgresStore, redisStore, mysqlStore,
		{regexp.MustCompile(`^mongo(?:db(?:-community-server)?)?$`), 27017, "", "", []string{"mongo", "mongodb"}},
		{regexp.MustCompile(`^memcached$`), 11211, "0.25", "128Mi", []string{"memcache", "memcached"}},
		{regexp.MustCompile(`^rabbitmq$`), 5672, "", "", []string{"amqp", "rabbitmq"}},
		{regexp.MustCompile(`^nats$`), 4222, "0.25", "128Mi", []string{"nats"}},
		{regexp.MustCompile(`^minio$`), 9000, "0.25", "512Mi", []string{"minio", "s3"}},
		{regexp.MustCompile(`^meilisearch$`), 7700, "0.25", "512Mi", []string{"meili", "meilisearch"}},
		{regexp.MustCompile(`^(?:elastic|open)search$`), 9200, "1", "2Gi", []string{"elasticsearch", "opensearch"}},
		{regexp.MustCompile(`^(?:azure-sql-edge|mssql.*)$`), 1433, "1", "2Gi", []string{"mssql", "sqlserver"}},
	}
	composePassword = regexp.MustCompile(`(?i)PASS(?:WORD|WD)?$|_PWD$|SECRET$|(?:SECRET|MASTER|API|ACCESS)_KEY$|TOKEN$`)
)

// storeOf returns the kind of store that a service runs, or nil.
func storeOf(u *composeUnit) *composeStore {
	image := u.Image
	if u.image != nil {
		image = u.image.base
	}
	name := path.Base(strings.Replace(repositoryOf(image), "mssql/server", "mssql", 1))
	for _, store := range composeStores {
		if store.image.MatchString(name) {
			return store
		}
	}
	return nil
}

// convertStore sets up a sidecar with throwaway credentials.
func (r *composeReader) convertStore(u *composeUnit) {
	u.out.Port, u.out.CPU, u.out.Memory = u.store.port, u.store.cpu, u.store.memory
	for _, name := range slices.Sorted(maps.Keys(u.variables)) {
		value, plain := r.fillFromStores(u.variables[name]), strings.TrimSuffix(name, "_FILE")
		switch {
		case composePassword.MatchString(plain) && value != "" && !isSwitch(value):
			u.out.set(plain, variable{value: throwawayPassword})
		case storeVariable.MatchString(name) && (isSwitch(value) || !isSensitive(name, value)):
			u.out.set(name, variable{value: literal(value)})
		default:
			r.note(Dropped, "%s: the variable %s is not carried over.", u.Name, name)
		}
	}
	line := strings.Join(u.Command, " ")
	switch {
	case u.store == redisStore && strings.Contains(line, "--requirepass"):
		u.out.Args = []string{"--requirepass", throwawayPassword}
	case hasCredential(line) || len(u.Entrypoint) > 0:
		r.note(Dropped, "%s: the command is not carried over.", u.Name)
	default:
		u.out.Args = literalWords(u.Command)
	}
	if u.store == postgresStore {
		// The application's password may be in its code, so the server accepts any.
		u.out.set("POSTGRES_HOST_AUTH_METHOD", variable{value: "trust"})
	}
	if u.store == mysqlStore && !slices.ContainsFunc(slices.Collect(maps.Keys(u.out.Env)), mysqlRoot.MatchString) {
		u.out.set("MYSQL_ROOT_PASSWORD", variable{value: throwawayPassword})
	}
}

var (
	mysqlRoot = regexp.MustCompile(`ROOT_PASSWORD|EMPTY_PASSWORD`)
	// storeVariable allows dots, as in Elasticsearch's discovery.type.
	storeVariable = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
)

func isSwitch(value string) bool {
	return slices.Contains([]string{"yes", "no", "true", "false", "1", "0"}, strings.ToLower(value))
}

// fillFromStores gives a value to each unset variable that a sidecar's own settings use, so that the
// sidecar and the application agree.
func (r *composeReader) fillFromStores(value string) string {
	return unsetMark.ReplaceAllStringFunc(value, func(mark string) string {
		for _, u := range r.withRole(roleStore) {
			if strings.Contains(strings.Join(u.Command, " "), "pass "+mark) {
				return throwawayPassword
			}
			for _, name := range slices.Sorted(maps.Keys(u.variables)) {
				if strings.Contains(u.variables[name], mark) && composePassword.MatchString(name) {
					return throwawayPassword
				} else if strings.Contains(u.variables[name], mark) {
					return "app"
				}
			}
		}
		return mark
	})
}

// hasPassword reports whether a sidecar asks for throwawayPassword.
func (u *composeUnit) hasPassword() bool {
	for name, value := range u.variables {
		if composePassword.MatchString(strings.TrimSuffix(name, "_FILE")) && value != "" && !isSwitch(value) {
			return true
		}
	}
	return u.store == mysqlStore && len(u.variables) == 0 || strings.Contains(strings.Join(u.Command, " "), "requirepass")
}

// chooseDatabases turns each PostgreSQL into an entry of `databases`, if variables can point the
// application at it.
func (r *composeReader) chooseDatabases() {
	for _, u := range r.withRole(roleStore) {
		if u.store != postgresStore || r.options.PostgresSidecar {
			continue
		}
		if reason := r.whyNotDatabase(u); reason != "" {
			r.note(Alternative, "%s is a sidecar and not an entry of `databases`, because %s.", u.Name, reason)
			continue
		}
		if len(r.proposal.Config.Databases) == 0 {
			r.proposal.Config.Databases, u.key = map[string]struct{}{}, mainDatabase
		}
		u.role, u.key = roleDatabase, u.key[:min(len(u.key), 20)]
		r.proposal.Config.Databases[u.key] = struct{}{}
		r.note(Found, "%s is PostgreSQL, so each preview gets the database %s.", u.Name, u.key)
		if len(u.out.Files) > 0 || u.Build != nil {
			r.note(Needed, "%s: its files and init scripts do not run. Use a hook or a template database.", u.Name)
		}
		if name := path.Base(repositoryOf(cmp.Or(u.Image, "postgres"))); !strings.HasPrefix(name, "postgres") {
			r.note(Needed, "%s: the previews' database server needs the extension of %s.", u.Name, name)
		}
	}
}

func (r *composeReader) whyNotDatabase(db *composeUnit) string {
	reason := "no variable of the application locates it"
	for _, u := range r.withRole(roleWeb, roleWorker, roleTask) {
		if u.bakes(db) {
			return "a command or a file of " + u.Name + " names its host"
		}
		for _, name := range slices.Sorted(maps.Keys(u.variables)) {
			value := u.variables[name]
			if r.target(name, value) != db {
				continue
			}
			isURL := strings.HasPrefix(value, "postgres://") || strings.HasPrefix(value, "postgresql://")
			if !isURL && !hostVariable.MatchString(name) {
				return name + " is in a form that the bot does not write"
			}
			reason = ""
		}
	}
	return reason
}
