package detect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// maxGeneratedSecrets is the config's limit.
const maxGeneratedSecrets = 20

var (
	// publicVariable matches the variables that a build puts into a page's scripts.
	publicVariable = regexp.MustCompile(`^(?:NEXT_PUBLIC|NUXT_PUBLIC|PUBLIC|VITE|REACT_APP|GATSBY|VUE_APP)_`)
	// developmentVariable matches the switches whose sample value is for a developer's machine.
	developmentVariable = regexp.MustCompile(`^(?:\w+_)?(?:ENV|ENVIRONMENT|DEBUG|RELOAD)$|` +
		`^(?:HOST|HOSTNAME|UID|GID)$|TEST`)
	localAddress   = regexp.MustCompile(`localhost|127\.0\.0\.1|example\.(?:com|org)`)
	serverVariable = regexp.MustCompile(`_(?:HOST|HOSTNAME|SERVER)$`)
)

// publicPart returns the variables of a sample file that a static site's build reads.
func publicPart(f *facts) *facts {
	if f != nil {
		f.samples = slices.DeleteFunc(f.samples, func(s sample) bool { return !publicVariable.MatchString(s.name) })
	}
	return f
}

// environment decides the variables of one container.
type environment struct {
	*application
	process *Process
	// servers are the sidecars that the variables must point at, and located has those that one does.
	servers []localServer
	located map[string]bool
	seen    map[string]bool
	// onlyEssential leaves out the plain values of sample files.
	onlyEssential bool
}

func (a *application) addVariables(database engine) {
	e := environment{application: a, process: &a.service.Process, onlyEssential: a.project.hasDefaults}
	for _, server := range []localServer{localDatabases[database], localRedis} {
		if a.service.Sidecars[server.name] != nil {
			e.servers = append(e.servers, server)
		}
	}
	if a.project.hasDefaults && database != "" {
		e.addLaravelDatabase(database)
	}
	e.addAll()
	for _, server := range e.servers {
		name := map[string]string{"redis": "REDIS_URL", "mongo": "MONGODB_URI"}[server.name]
		if !e.located[server.name] && (name != "" || !a.project.locatesDatabase) {
			e.process.set(cmp.Or(name, "DATABASE_URL"), variable{value: server.url})
		}
	}
	if a.Config.Databases != nil && !e.located[mainDatabase] {
		e.process.set("DATABASE_URL", variable{secret: &Secret{Database: mainDatabase}})
	}
	if a.image == nil && a.service.Build != nil {
		e.addBuildVariables()
	}
}

// addLaravelDatabase sets the variables that Laravel reads, whether or not a sample file has them.
func (e *environment) addLaravelDatabase(database engine) {
	names := map[engine]string{postgresEngine: "pgsql", mysqlEngine: "mysql", sqliteEngine: "sqlite"}
	e.project.decide("DB_CONNECTION", names[database])
	if database != sqliteEngine {
		for _, name := range []string{"DB_HOST", "DB_PORT", "DB_DATABASE", "DB_USERNAME", "DB_PASSWORD"} {
			e.project.samples = append(e.project.samples, sample{name: name})
		}
	}
}

// addBuildVariables repeats for buildpacks what a Node.js build reads. Such a build imports the server's
// modules, which often stop if the database's variable is not set.
func (e *environment) addBuildVariables() {
	for name, value := range e.process.Env {
		if publicVariable.MatchString(name) {
			e.setBuildArg(name, value)
		}
	}
	for name, secret := range e.process.Secrets {
		if strings.Contains(e.project.kind, "Next.js") && secret.Database != "" && secret.Part == "" {
			e.setBuildArg(name, "postgresql://localhost/unused")
		}
	}
}

// addAll adds the variables of every file. What a file decides comes before any sample.
func (e *environment) addAll() {
	e.seen, e.located = map[string]bool{}, map[string]bool{}
	for _, decided := range []bool{true, false} {
		for _, f := range e.known {
			var needed, dropped []string
			for _, s := range f.samples {
				if (s.decided != nil) != decided || e.seen[s.name] || e.process.has(s.name) {
					continue
				}
				e.seen[s.name] = true
				switch v, isDropped := e.decide(s, isSampleEnv(f.source)); {
				case isDropped:
					dropped = append(dropped, s.name)
				case v.needed || v.secret != nil && v.secret.Generate && e.generated() == maxGeneratedSecrets:
					needed = append(needed, s.name)
				default:
					e.process.set(s.name, v)
					e.located[mainDatabase] = e.located[mainDatabase] || v.secret != nil && v.secret.Database != ""
				}
			}
			for names := range slices.Chunk(needed, 8) {
				e.note(Needed, f.source, "values for %s", strings.Join(names, ", "))
			}
			for names := range slices.Chunk(dropped, 8) {
				e.note(Dropped, f.source, "the sample values of %s", strings.Join(names, ", "))
			}
		}
	}
}

func (e *environment) generated() (count int) {
	for _, secret := range e.process.Secrets {
		if secret.Generate {
			count++
		}
	}
	return count
}

func (e *environment) decide(s sample, isSampleFile bool) (_ variable, dropped bool) {
	if e.image != nil && e.image.env[s.name] != "" && databaseSecret(s.name, "") == nil && !ownKey.MatchString(s.name) {
		return variable{}, false
	}
	if s.decided != nil && (s.decided.secret == nil || s.decided.secret.Database == "" || e.Config.Databases != nil) {
		return *s.decided, false
	}
	for _, server := range e.servers {
		if role, value := sidecarVariable(server, s); role != "" {
			e.located[server.name] = e.located[server.name] || role == "url" || role == "host"
			return variable{value: value}, false
		}
	}
	v := classifyVariable(s.name, s.value, e.Config.Databases != nil)
	switch isOwn := v.secret != nil || strings.HasPrefix(v.value, "${"); {
	case isOwn || v == variable{}:
		return v, false
	case e.image != nil && e.image.env[s.name] != "":
		return variable{}, false
	case v.needed:
		return variable{needed: !s.optional && !e.project.hasDefaults}, false
	case isSampleFile && (e.onlyEssential || developmentVariable.MatchString(s.name)):
		return variable{}, false
	case localAddress.MatchString(s.value) || strings.Contains(s.value, "$"):
		return variable{}, true
	}
	return v, isSampleFile && serverVariable.MatchString(s.name)
}
