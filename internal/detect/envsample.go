package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var envLine = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*` +
	`(?:"([^"]*)"|'([^']*)'|([^\s#].*?)?(?:[ \t]*|[ \t]+#.*|#.*)$)`)

// readEnvSample reads .env.example, or a file with a similar name, in dir or else at the root.
func readEnvSample(repo *repository, dir string) *facts {
	var names []string
	for _, folder := range []string{dir, "."} {
		names = append(names, repo.find(func(name string) bool { return path.Dir(name) == folder && isSampleEnv(name) })...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return containsAny(wordsOf(path.Base(name)), "test", "ci") })
	var best *facts
	for _, name := range names {
		f := parseEnvSample(name, repo.text(name))
		if best == nil || path.Dir(name) == path.Dir(best.source) && rankOfSample(f) > rankOfSample(best) {
			best = f
		}
	}
	return best
}

// rankOfSample prefers the usual name, and then the database that previews support best.
func rankOfSample(f *facts) int {
	switch {
	case len(wordsOf(path.Base(f.source))) == 2:
		return 2
	case f.database == postgresEngine:
		return 1
	}
	return 0
}

var engineVariable = regexp.MustCompile(
	`^(?:DB|DATABASE|SQL)_(?:CONNECTION|TYPE|ENGINE|CLIENT|DIALECT|DRIVER|ADAPTER)$`)

func parseEnvSample(name, text string) *facts {
	f := &facts{source: name}
	var byName engine
	for _, match := range envLine.FindAllStringSubmatch(text, 500) {
		s := sample{name: match[1], value: cmp.Or(match[2], match[3], match[4])}
		f.samples = append(f.samples, s)
		scheme, _, isURL := strings.Cut(s.value, "://")
		switch {
		case s.name == "APP_PORT" || s.name == "SERVER_PORT" || s.name == "HTTP_PORT":
			f.port = portNumber(s.value)
		case engineVariable.MatchString(s.name):
			f.database = cmp.Or(engineIn(s.value), f.database)
		case isURL:
			f.database = cmp.Or(f.database, engineIn(scheme))
			f.redis = f.redis || scheme == "redis"
		case databaseURL.MatchString(s.name) && strings.HasPrefix(s.value, "file:"):
			f.database = cmp.Or(f.database, sqliteEngine)
		default:
			byName = cmp.Or(byName, engineIn(s.name))
		}
	}
	f.database = cmp.Or(f.database, byName)
	return f
}
