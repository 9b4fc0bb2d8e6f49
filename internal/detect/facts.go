package detect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// engine is a kind of database.
type engine string

const (
	postgresEngine engine = "PostgreSQL"
	mysqlEngine    engine = "MySQL"
	mongoEngine    engine = "MongoDB"
	sqliteEngine   engine = "SQLite"
)

// facts is what one reader learned about the application. A zero field means that the file does not say.
type facts struct {
	// source is the file that was read, and dir is the application's folder.
	source, dir string
	// kind is a phrase such as "a Django application". It is empty if the reader saw nothing to serve.
	kind   string
	static *Static
	build  *Build
	// mayBeTool is true if the project may only be a tool that builds a site.
	mayBeTool bool
	// buildArgs are for buildpacks.
	buildArgs map[string]string
	// startAtBuild is true if buildpacks refuse to build without the start command.
	startAtBuild bool
	port         int
	// needsNoPort is true if the server listens on $PORT or on 8080, unless port is set.
	needsNoPort bool
	memory      string
	// start, migrate and the workers are command lines. prelude must run in the same shell before each.
	start, migrate, prelude string
	workers                 map[string]string
	database                engine
	redis                   bool
	// locatesDatabase is true if samples point the framework at the database, in place of DATABASE_URL.
	locatesDatabase bool
	samples         []sample
	// hasDefaults is true if the framework works without the plain values of .env.example.
	hasDefaults bool
	notes       []Note
	// buildpackNotes apply only if buildpacks build the application.
	buildpackNotes []Note
}

// sample is a variable that a file mentions.
type sample struct {
	name, value string
	// decided is set if the file says what the variable must be.
	decided *variable
	// optional is true if the application starts without the variable.
	optional bool
}

func (f *facts) note(kind NoteKind, format string, args ...any) {
	f.notes = append(f.notes, Note{kind, f.source, fmt.Sprintf(format, args...)})
}

func (f *facts) noteForBuildpacks(text string) {
	f.buildpackNotes = append(f.buildpackNotes, Note{Needed, f.source, text})
}

// decide sets a variable. The value is in the config's syntax.
func (f *facts) decide(name, value string) {
	f.samples = append(f.samples, sample{name: name, decided: &variable{value: value}})
}

func (f *facts) decideSecret(name string, secret Secret) {
	f.samples = append(f.samples, sample{name: name, decided: &variable{secret: &secret}})
}

func (f *facts) addWorker(name, command string) {
	if f.workers == nil {
		f.workers = map[string]string{}
	}
	f.workers[name] = command
}

// firstKnown returns the first value that is not zero, and the file that gave it.
func firstKnown[T comparable](known []*facts, field func(*facts) T) (value T, source string) {
	for _, f := range known {
		if found := field(f); found != value {
			return found, f.source
		}
	}
	return value, ""
}

var engineNames = []struct {
	engine  engine
	pattern *regexp.Regexp
}{
	{postgresEngine, regexp.MustCompile(`(?i)postgres|postgis|psycopg|asyncpg|pgsql|postgrex|jackc/pgx|lib/pq|\bpg\b`)},
	{mysqlEngine, regexp.MustCompile(`(?i)mysql|mariadb|trilogy|myxql|jawsdb|cleardb`)},
	{mongoEngine, regexp.MustCompile(`(?i)mongo`)},
	{sqliteEngine, regexp.MustCompile(`(?i)sqlite`)},
}

// engineIn returns the database that text names, as a driver, an adapter or a URL's scheme.
func engineIn(text string) engine {
	for _, name := range engineNames {
		if name.pattern.MatchString(text) {
			return name.engine
		}
	}
	return ""
}

// submatch returns the first group of the first match, or "".
func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

var codeComment = regexp.MustCompile(`(?m)^[ \t]*(?:#|//).*$`)

// code returns the files' text, without the lines that are comments.
func (r *repository) code(names ...string) string {
	var text strings.Builder
	for _, name := range names[:min(len(names), 40)] {
		text.WriteString(codeComment.ReplaceAllString(r.text(name), "") + "\n")
	}
	return text.String()
}

// findUnder is find for one folder. It leaves out tests and examples, and gives match a path from dir.
func (r *repository) findUnder(dir string, match func(name string) bool) []string {
	return r.find(func(name string) bool {
		inner, ok := strings.CutPrefix(name, dir+"/")
		return (ok || dir == ".") && match(inner) && !isAside(inner)
	})
}

// isAside reports whether a path is in a folder of tests, examples or tools.
func isAside(name string) bool {
	folders := strings.Split(strings.ToLower(name), "/")
	return containsAny(folders[:len(folders)-1], "test", "tests", "testing", "__tests__", "spec", "e2e", "fixtures",
		"example", "examples", "samples", "templates", "tools", "tooling", "hack", "scripts", "benchmarks")
}

var variableRead = regexp.MustCompile(`(?:\b(?:environ|[gG]etenv|LookupEnv|ENV|env|config|get_env|fetch_env!)` +
	`(?:\.\w+)?[\[(]\s*["']|process\.env\.)([A-Z][A-Z0-9_]+)`)

// addVariablesIn adds the variables that source code reads. Only Python's environ[NAME] and Elixir's
// fetch_env! fail without a value, so all others count as optional.
func (f *facts) addVariablesIn(code string) {
	for _, match := range variableRead.FindAllStringSubmatch(code, 200) {
		required := strings.HasPrefix(match[0], "environ[") || strings.HasPrefix(match[0], "fetch_env!")
		if i := slices.IndexFunc(f.samples, func(s sample) bool { return s.name == match[1] }); i < 0 {
			f.samples = append(f.samples, sample{name: match[1], optional: !required})
		} else if required {
			f.samples[i].optional = false
		}
	}
}

// decode reads the source into value. If that fails, decode adds a note. The note leaves out the
// parser's message, which may quote a secret.
func (f *facts) decode(repo *repository, unmarshal func([]byte, any) error, value any) bool {
	data, err := repo.read(f.source)
	if err != nil {
		f.note(Dropped, "the whole file: %v", err)
		return false
	}
	if unmarshal(data, value) != nil {
		f.note(Dropped, "the whole file, which has a syntax error or a value of the wrong type")
		return false
	}
	return true
}
