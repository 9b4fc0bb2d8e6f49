package detect

import (
	"cmp"
	"regexp"
	"strings"
)

// localServer is a database or a cache that runs as a sidecar. Only its own instance can reach it, so
// it has no password.
type localServer struct {
	name, image, memory string
	env                 map[string]string
	port, user, url     string
}

var (
	localDatabases = map[engine]localServer{
		postgresEngine: {"postgres", "postgres:17-alpine", "512Mi",
			map[string]string{"POSTGRES_DB": "app", "POSTGRES_HOST_AUTH_METHOD": "trust"},
			"5432", "postgres", "postgresql://postgres@127.0.0.1:5432/app?sslmode=disable"},
		mysqlEngine: {"mysql", "mysql:8.4", "1Gi",
			map[string]string{"MYSQL_DATABASE": "app", "MYSQL_ALLOW_EMPTY_PASSWORD": "yes"},
			"3306", "root", "mysql://root@127.0.0.1:3306/app"},
		mongoEngine: {"mongo", "mongo:8", "1Gi", nil, "27017", "", "mongodb://127.0.0.1:27017/app"},
	}
	localRedis = localServer{"redis", "redis:8-alpine", "256Mi", nil, "6379", "", "redis://127.0.0.1:6379"}
)

// addDatabase adds the database and the cache, and returns the database's engine.
func (a *application) addDatabase() engine {
	database, source := firstKnown(a.known, func(f *facts) engine { return f.database })
	switch {
	case database == sqliteEngine:
		a.service.MaxInstances = 1
		a.note(Found, source, "SQLite, so the service has one instance, and loses its data when that instance stops")
	case database == postgresEngine && !a.options.PostgresSidecar:
		a.Config.Databases = map[string]struct{}{mainDatabase: {}}
		a.note(Found, source, "PostgreSQL, so each preview gets a database")
		a.note(Needed, "", "a database server in the policy; without one, run `bot init --force --postgres-sidecar`")
	case database != "":
		a.addSidecar(localDatabases[database])
		a.note(Found, source, "%s, which runs as a sidecar, and loses its data when the instance stops", database)
	}
	if redis, source := firstKnown(a.known, func(f *facts) bool { return f.redis }); redis && !a.runsOwnProcesses() {
		a.addSidecar(localRedis).CPU = "0.25"
		a.note(Found, source, "Redis, which runs as a sidecar")
	}
	return database
}

func (a *application) addSidecar(server localServer) *Container {
	if a.service.Sidecars == nil {
		a.service.Sidecars = map[string]*Container{}
	}
	sidecar := &Container{
		Image: server.image, Port: portNumber(server.port), Memory: server.memory, Process: Process{Env: server.env},
	}
	a.service.Sidecars[server.name], a.service.MaxInstances = sidecar, 1
	return sidecar
}

var (
	redisVariable = regexp.MustCompile(`(?:^|_)REDIS_(?:\w+_)?(UR[LI]|HOST|PORT|PASSWORD)$`)
	otherURL      = regexp.MustCompile(`(?:^|_)(?:MONGO(?:DB)?|MYSQL)_(?:\w+_)?UR[LI]$`)
)

// sidecarVariable returns the value of a variable that locates a sidecar. role is "url" for a whole
// address, or a part's name. It is empty if the variable has nothing to do with the server.
func sidecarVariable(server localServer, s sample) (role, value string) {
	scheme, _, isURL := strings.Cut(s.value, "://")
	secret := databaseSecret(strings.Replace(s.name, "MYSQL_", "DB_", 1), "")
	switch {
	case server.name == localRedis.name:
		role = strings.ToLower(submatch(redisVariable, s.name))
		if scheme == "redis" || role == "uri" {
			role = "url"
		}
	case s.decided != nil:
		role = cmp.Or(s.decided.secret.Part, "url")
	case secret != nil && secret.Part != "":
		role = secret.Part
	case secret != nil, otherURL.MatchString(s.name), isURL && engineIn(scheme) == engineIn(server.name):
		role = "url"
	}
	own, rest, _ := strings.Cut(server.url, "://")
	if role == "url" && strings.HasPrefix(scheme, own+"+") && own != "mongodb" {
		return role, scheme + "://" + rest // The scheme names a driver.
	}
	return role, map[string]string{
		"url": server.url, "host": "127.0.0.1", "port": server.port, "user": server.user, "name": "app",
	}[role]
}
