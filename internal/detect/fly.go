package detect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"
)

type flyService struct {
	InternalPort int `toml:"internal_port"`
	Processes    []string
}

func readFly(repo *repository) *facts {
	f := &facts{source: repo.first(".", "fly.toml")}
	if f.source == "" {
		return nil
	}
	var app struct {
		Build struct {
			Dockerfile string
			Target     string `toml:"build-target"`
		}
		Deploy struct {
			ReleaseCommand string `toml:"release_command"`
		}
		Env         map[string]any // A value may be a number or a boolean.
		Processes   any            // Old files have an empty list here, and others have a table.
		HTTPService flyService     `toml:"http_service"`
		Services    []flyService
	}
	if !f.decode(repo, toml.Unmarshal, &app) {
		return f
	}
	web := app.HTTPService
	if web.InternalPort == 0 && len(app.Services) > 0 {
		web = app.Services[0]
	}
	f.port, f.migrate = web.InternalPort, app.Deploy.ReleaseCommand
	if app.Build.Dockerfile != "" || app.Build.Target != "" {
		name := fromRoot(cmp.Or(app.Build.Dockerfile, "Dockerfile"))
		f.build = &Build{Context: ".", Dockerfile: name, Target: app.Build.Target}
	}
	for _, name := range slices.Sorted(maps.Keys(app.Env)) {
		if name != "PRIMARY_REGION" {
			f.samples = append(f.samples, sample{name: name, value: fmt.Sprint(app.Env[name])})
		}
	}
	processes, _ := app.Processes.(map[string]any)
	for name, value := range processes {
		command, _ := value.(string)
		if slices.Contains(web.Processes, name) || name == "app" || name == "web" {
			f.start = command
		} else if command != "" {
			f.addWorker(name, command)
		}
	}
	return f
}
