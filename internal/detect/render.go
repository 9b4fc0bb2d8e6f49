package detect

import (
	"cmp"
	"path"
	"slices"

	"go.yaml.in/yaml/v4"
)

type renderService struct {
	Type, Name, Runtime, Env string
	RootDir                  string           `yaml:"rootDir"`
	BuildCommand             string           `yaml:"buildCommand"`
	StartCommand             string           `yaml:"startCommand"`
	PreDeployCommand         string           `yaml:"preDeployCommand"`
	DockerCommand            string           `yaml:"dockerCommand"`
	DockerfilePath           string           `yaml:"dockerfilePath"`
	DockerContext            string           `yaml:"dockerContext"`
	StaticPublishPath        string           `yaml:"staticPublishPath"`
	EnvVars                  []renderVariable `yaml:"envVars"`
	Routes                   []struct{ Type, Destination string }
}

type renderVariable struct {
	Key, Value    string
	GenerateValue bool                       `yaml:"generateValue"`
	FromGroup     string                     `yaml:"fromGroup"`
	FromDatabase  *struct{ Property string } `yaml:"fromDatabase"`
}

// renderParts maps a database's properties to the config's parts.
var renderParts = map[string]string{
	"host": "host", "port": "port", "database": "name", "user": "user", "password": "password",
}

func unmarshalYAML(data []byte, value any) error { return yaml.Unmarshal(data, value) }

func readRender(repo *repository) *facts {
	f := &facts{source: repo.first(".", "render.yaml", "render.yml")}
	if f.source == "" {
		return nil
	}
	var blueprint struct {
		Services  []renderService
		Databases []struct{ Name string }
		Groups    []renderService `yaml:"envVarGroups"`
	}
	if !f.decode(repo, unmarshalYAML, &blueprint) {
		return f
	}
	web := slices.IndexFunc(blueprint.Services, func(s renderService) bool { return s.Type == "web" })
	if web < 0 {
		return nil
	}
	if len(blueprint.Databases) > 0 {
		f.database = postgresEngine
	}
	for i, s := range blueprint.Services {
		command := cmp.Or(s.StartCommand, s.DockerCommand)
		switch {
		case i == web:
			f.addRenderService(s)
			f.addRenderVariables(s.EnvVars, blueprint.Groups)
		case s.Type == "redis" || s.Type == "keyvalue":
			f.redis = true
		case s.Type == "worker" && command != "" && s.RootDir == blueprint.Services[web].RootDir:
			f.addWorker(s.Name, command)
		default:
			f.note(Dropped, "the %s service %s", s.Type, s.Name)
		}
	}
	return f
}

func (f *facts) addRenderService(s renderService) {
	f.dir, f.migrate = fromRoot(s.RootDir), s.PreDeployCommand
	switch cmp.Or(s.Runtime, s.Env) {
	case "static":
		f.kind = "a static site"
		f.static = &Static{Command: s.BuildCommand, Output: fromRoot(s.StaticPublishPath)}
		for _, route := range s.Routes {
			f.static.SPA = f.static.SPA || route.Type == "rewrite" && route.Destination == "/index.html"
		}
	case "docker":
		f.build = &Build{
			Context:    path.Join(f.dir, s.DockerContext),
			Dockerfile: path.Join(f.dir, cmp.Or(s.DockerfilePath, "Dockerfile")),
		}
	default:
		f.kind, f.start = "a web service", s.StartCommand
	}
}

func (f *facts) addRenderVariables(variables []renderVariable, groups []renderService) {
	for _, v := range variables {
		switch {
		case v.FromGroup != "":
			if i := slices.IndexFunc(groups, func(g renderService) bool { return g.Name == v.FromGroup }); i >= 0 {
				f.addRenderVariables(groups[i].EnvVars, nil)
			}
		case v.GenerateValue:
			f.decideSecret(v.Key, Secret{Generate: true})
		case v.FromDatabase != nil:
			f.database = postgresEngine
			f.decideSecret(v.Key, Secret{Database: mainDatabase, Part: renderParts[v.FromDatabase.Property]})
		default:
			f.samples = append(f.samples, sample{name: v.Key, value: v.Value})
		}
	}
}

// fromRoot cleans a path that another platform counts from the repository's root, even with a first slash.
func fromRoot(name string) string { return path.Join(".", path.Clean("/"+name)) }
