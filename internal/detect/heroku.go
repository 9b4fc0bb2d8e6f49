package detect

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var procfileLine = regexp.MustCompile(`(?m)^([\w-]+):[ \t]*(\S.*?)[ \t]*$`)

func readProcfile(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "Procfile"), dir: dir}
	if f.source == "" {
		return nil
	}
	for _, match := range procfileLine.FindAllStringSubmatch(repo.text(f.source), 20) {
		switch name, command := match[1], match[2]; {
		case name == "web" && strings.Contains(command, "heroku-php-"):
			f.note(Dropped, "the web process, whose program exists only on Heroku")
		case name == "web":
			f.kind, f.start = "a web process", command
		case name == "release" || name == "migrate":
			f.migrate = command
		case strings.HasPrefix(command, "redis-server"):
			f.redis = true
		case name == "console" || name == "postdeploy" || isDevelopmentCommand(command) || strings.Contains(command, "watch"):
			f.note(Dropped, "the process %s, which is not a worker", name)
		default:
			f.addWorker(name, command)
		}
	}
	return f
}

// appVariable is an entry of app.json's env: a string, or an object.
type appVariable struct {
	Value, Generator string
	Required         *bool
}

func (v *appVariable) UnmarshalJSON(data []byte) error {
	type object appVariable
	if json.Unmarshal(data, &v.Value) != nil {
		_ = json.Unmarshal(data, (*object)(v)) // A value of another type counts as missing.
	}
	return nil
}

func readAppJSON(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "app.json")}
	if f.source == "" {
		return nil
	}
	var app struct {
		Env     map[string]appVariable
		Addons  []json.RawMessage
		Scripts struct{ Postdeploy json.RawMessage }
	}
	if !f.decode(repo, json.Unmarshal, &app) {
		return f
	}
	for _, addon := range app.Addons {
		f.database = cmp.Or(f.database, engineIn(string(addon)))
		f.redis = f.redis || strings.Contains(string(addon), "redis")
	}
	for _, name := range slices.Sorted(maps.Keys(app.Env)) {
		switch v := app.Env[name]; {
		case v.Generator == "secret":
			f.decideSecret(name, Secret{Generate: true})
		case !strings.Contains(name, "HEROKU"):
			f.samples = append(f.samples, sample{name: name, value: v.Value, optional: v.Required != nil && !*v.Required})
		}
	}
	if app.Scripts.Postdeploy != nil {
		f.note(Dropped, "scripts.postdeploy; if it loads sample data, make it the hook `seed`")
	}
	return f
}
