package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v4"
)

// The limits on one Compose project, with everything that it includes and extends.
const (
	maxComposeNodes    = 100_000
	maxComposeDepth    = 32
	maxComposeText     = 4 << 20
	maxComposeReads    = 64
	maxComposeServices = 100
)

// composeModel is a Compose file as compose-go's plain maps.
type composeModel = map[string]any

// composeLoader loads a project. compose-go is given only maps, and every file is read through the
// repository, because compose-go would follow include, extends and env_file to any path on the disk.
type composeLoader struct {
	repo *repository
	// samples are the variables of the sample file beside the Compose file.
	samples composeSamples
	// ignored has the keys of each service that a preview has no use for.
	ignored            map[string][]string
	nodes, text, reads int
}

// composeKeys are the keys of a service that the reader looks at.
var composeKeys = []string{
	"build", "command", "configs", "container_name", "depends_on", "entrypoint", "env_file", "environment", "expose",
	"extends", "healthcheck", "hostname", "image", "labels", "links", "networks", "ports", "profiles", "restart",
	"secrets", "volumes",
}

// composeLocalKeys only matter on a developer's machine, so nobody misses them.
var composeLocalKeys = []string{"tty", "stdin_open", "develop", "logging", "init", "pull_policy", "attach"}

// project loads the files, each laid over the ones before it. Paths in the result start at the repository's root.
func (l *composeLoader) project(names []string) (*types.Project, error) {
	model := composeModel{}
	for i, name := range names {
		next, err := l.load(name, i > 0, nil)
		if err != nil {
			return nil, err
		}
		if model, err = override.Merge(model, next); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	switch count := len(mappingAt(model, "services")); {
	case count == 0:
		return nil, fmt.Errorf("%s has no services", names[0])
	case count > maxComposeServices:
		return nil, fmt.Errorf("%s has more than the limit of %d services", names[0], maxComposeServices)
	}
	project := &types.Project{}
	if err := loader.Transform(model, project); err != nil {
		return nil, fmt.Errorf("%s: %w", names[0], err)
	}
	return project, nil
}

// load returns a file with its includes and extends applied. parents are the files that include it.
func (l *composeLoader) load(name string, isOverlay bool, parents []string) (composeModel, error) {
	if slices.Contains(parents, name) {
		return nil, fmt.Errorf("%s includes itself", name)
	}
	model, includes, err := l.parse(name, isOverlay)
	if err != nil {
		return nil, err
	}
	services := mappingAt(model, "services")
	for _, key := range slices.Sorted(maps.Keys(services)) {
		if services[key], err = l.extend(name, mappingAt(services, key), nil); err != nil {
			return nil, fmt.Errorf("%s: services.%s.extends: %w", name, key, err)
		}
	}
	for _, include := range includes {
		included, err := l.load(composePath(path.Dir(name), include), false, append(parents, name))
		if err == nil {
			model, err = override.Merge(included, model)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: include: %w", name, err)
		}
	}
	return model, nil
}

func (l *composeLoader) extend(name string, service composeModel, seen []string) (composeModel, error) {
	extends := mappingAt(service, "extends")
	if extends == nil {
		return service, nil
	}
	delete(service, "extends")
	if file, ok := extends["file"].(string); ok {
		name = composePath(path.Dir(name), file)
	}
	key, _ := extends["service"].(string)
	if slices.Contains(seen, name+":"+key) {
		return nil, fmt.Errorf("service %q extends itself", key)
	}
	model, _, err := l.parse(name, false) // A merge changes its base, so each merge needs a fresh copy.
	if err != nil {
		return nil, err
	}
	base := mappingAt(mappingAt(model, "services"), key)
	if base == nil {
		return nil, fmt.Errorf("%s has no service called %q", name, key)
	}
	if base, err = l.extend(name, base, append(seen, name+":"+key)); err != nil {
		return nil, err
	}
	return override.ExtendService(base, service)
}

// parse returns one file in Compose's long syntax, and the paths that the file includes.
func (l *composeLoader) parse(name string, isOverlay bool) (model composeModel, includes []string, err error) {
	if l.reads++; l.reads > maxComposeReads {
		return nil, nil, fmt.Errorf("more than the limit of %d uses of include and extends", maxComposeReads)
	}
	if !isInside(name) {
		return nil, nil, fmt.Errorf("%s is not in the repository", name)
	}
	data, err := l.repo.read(name)
	if err != nil {
		return nil, nil, err
	}
	raw, err := l.decode(data)
	if err == nil {
		includes = includedPaths(raw["include"])
		model, err = canonicalCompose(name, l.prune(raw))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	rebaseCompose(model, path.Dir(name), isOverlay)
	return model, includes, nil
}

func (l *composeLoader) decode(data []byte) (composeModel, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("a Compose file is a mapping with the key services")
	}
	if err := l.measure(&document, 0); err != nil {
		return nil, err
	}
	var raw composeModel
	if err := document.Decode(&raw); err != nil {
		return nil, err
	}
	_, err := l.interpolate(raw, false)
	return raw, err
}

// measure counts a node against the limits, with aliases expanded.
func (l *composeLoader) measure(node *yaml.Node, depth int) error {
	l.nodes++
	l.text += len(node.Value)
	switch {
	case l.nodes > maxComposeNodes:
		return fmt.Errorf("more than the limit of %d values, with aliases expanded", maxComposeNodes)
	case l.text > maxComposeText:
		return errComposeText
	case depth > maxComposeDepth:
		return fmt.Errorf("line %d is nested deeper than the limit of %d levels", node.Line, maxComposeDepth)
	case node.Kind == yaml.AliasNode:
		return l.measure(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := l.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// prune keeps what the reader looks at, so that a mistake in any other key does not stop it.
func (l *composeLoader) prune(raw composeModel) composeModel {
	for name, service := range mappingAt(raw, "services") {
		service, _ := service.(composeModel)
		for key, value := range service {
			if value != nil && slices.Contains(composeKeys, key) {
				continue
			}
			delete(service, key)
			isLocal := slices.Contains(composeLocalKeys, key) || strings.HasPrefix(key, "x-") ||
				strings.HasPrefix(key, "stop_")
			if value != nil && !isLocal {
				l.ignored[name] = append(l.ignored[name], key)
			}
		}
	}
	pruned := composeModel{"services": composeModel{}}
	for _, key := range []string{"services", "configs"} {
		if raw[key] != nil {
			pruned[key] = raw[key]
		}
	}
	return pruned
}

// composeLogLock guards the output of the global logger, which compose-go writes its warnings to.
var composeLogLock sync.Mutex

// canonicalCompose validates a file, and rewrites it in the long syntax.
func canonicalCompose(name string, raw composeModel) (composeModel, error) {
	composeLogLock.Lock()
	defer composeLogLock.Unlock()
	defer logrus.SetOutput(logrus.StandardLogger().Out)
	logrus.SetOutput(io.Discard)

	details := types.ConfigDetails{ConfigFiles: []types.ConfigFile{{Filename: name, Config: raw}}}
	return loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName("preview", true)
		o.SkipInclude, o.SkipExtends, o.SkipNormalization, o.SkipDefaultValues = true, true, true, true
		o.ResolvePaths = false
		// Variables are filled in already. The loader's own pass is still what turns "true" into a boolean.
		o.Interpolate.Substitute = func(text string, _ template.Mapping) (string, error) { return text, nil }
	})
}

// rebaseCompose makes the paths of a file in dir start at the repository's root.
func rebaseCompose(model composeModel, dir string, isOverlay bool) {
	rebase := func(value any, key string) {
		if entry, ok := value.(composeModel); ok && entry["type"] != "volume" {
			if name, ok := entry[key].(string); ok {
				entry[key] = composePath(dir, name)
			}
		}
	}
	for _, config := range mappingAt(model, "configs") {
		rebase(config, "file")
	}
	for _, service := range mappingAt(model, "services") {
		service, _ := service.(composeModel)
		if build := mappingAt(service, "build"); build != nil && !isOverlay && service["extends"] == nil {
			build["context"] = cmp.Or(build["context"], any("."))
		}
		rebase(service["build"], "context")
		for list, key := range map[string]string{"volumes": "source", "env_file": "path"} {
			items, _ := service[list].([]any)
			for _, item := range items {
				rebase(item, key)
			}
		}
	}
}

// composePath joins a path to the folder of the file that names it. An absolute or remote path is unchanged.
func composePath(dir, name string) string {
	if isHostPath(name) {
		return name
	}
	return path.Join(dir, name)
}

func isHostPath(name string) bool {
	return path.IsAbs(name) || strings.HasPrefix(name, "~") || strings.Contains(name, ":")
}

// isInside reports whether a clean path stays in the repository.
func isInside(name string) bool {
	return !isHostPath(name) && name != ".." && !strings.HasPrefix(name, "../")
}

func includedPaths(value any) (paths []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case composeModel:
		return includedPaths(value["path"])
	case []any:
		for _, item := range value {
			paths = append(paths, includedPaths(item)...)
		}
	}
	return paths
}

func mappingAt(model composeModel, key string) composeModel {
	mapping, _ := model[key].(composeModel)
	return mapping
}
