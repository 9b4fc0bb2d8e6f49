package detect

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// The limits on one Dockerfile. maxWords applies to an instruction, and maxVariables to ARG and to ENV.
const (
	maxInstructions = 1000
	maxWords        = 300
	maxVariables    = 300
)

// dockerfile describes the image that one stage of a Dockerfile makes.
type dockerfile struct {
	path string
	// stages are the names of all named stages, in order. stage is the described one, and may be empty.
	stages []string
	stage  string
	// base is the image that the stage starts from, through any earlier stages.
	base string
	// port is the port that the image most likely serves HTTP on, or 0. exposed has every TCP port.
	port    int
	exposed []int
	// followsPort is true if the image's command or its ENV names PORT, so that Cloud Run's value applies.
	followsPort bool
	env         map[string]string
	// entrypoint and cmd are in exec form.
	entrypoint, cmd []string
	// sources are the paths that any stage copies from the build context.
	sources []string
	// development is true if the image is for a developer's machine, and not for a deployment.
	development bool
	// copies is true if the stage, or one that it starts from, adds files.
	copies bool
}

// command returns what the image runs as one line.
func (d *dockerfile) command() string { return strings.Join(slices.Concat(d.entrypoint, d.cmd), " ") }

// readDockerfile describes the stage named target, or the last stage if target is empty.
func readDockerfile(repo *repository, name, target string) (*dockerfile, error) {
	data, err := repo.read(name)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return nil, fmt.Errorf("%s has more than the limit of %d instructions", name, maxInstructions)
	}
	reader := stageReader{lexer: shell.NewLex(parsed.EscapeToken), args: map[string]string{}}
	for _, node := range parsed.AST.Children {
		reader.apply(node)
	}
	d := reader.named(target)
	if target == "" && len(reader.stages) > 0 {
		d = reader.stages[len(reader.stages)-1]
	}
	switch {
	case len(reader.stages) == 0:
		return nil, fmt.Errorf("%s has no FROM", name)
	case d == nil:
		return nil, fmt.Errorf("%s has no stage called %q", name, target)
	}
	d.path, d.sources = name, reader.sources
	for _, stage := range reader.stages {
		if stage.stage != "" {
			d.stages = append(d.stages, stage.stage)
		}
	}
	d.port = d.likelyPort()
	d.followsPort = d.env["PORT"] != "" || portVariable.MatchString(d.command())
	d.development = isDevelopmentName(name) || isDevelopmentName(d.stage) || isDevelopmentCommand(d.command()) ||
		strings.Contains(d.base, "devcontainers")
	return d, nil
}

// stageReader follows a Dockerfile's instructions.
type stageReader struct {
	lexer   *shell.Lex
	args    map[string]string
	stages  []*dockerfile
	sources []string
}

func (r *stageReader) named(name string) *dockerfile {
	for _, stage := range r.stages {
		if name != "" && strings.EqualFold(stage.stage, name) {
			return stage
		}
	}
	return nil
}

// expand replaces variables. It cuts the result, because each ENV can double a value's length.
func (r *stageReader) expand(word string) string {
	var variables []string
	if strings.Contains(word, "$") {
		for name, value := range r.args {
			variables = append(variables, name+"="+value)
		}
		if len(r.stages) > 0 {
			for name, value := range r.stages[len(r.stages)-1].env {
				variables = append(variables, name+"="+value)
			}
		}
	}
	word, _, _ = r.lexer.ProcessWord(word[:min(len(word), 1024)], shell.EnvsFromSlice(variables))
	return word[:min(len(word), 1024)]
}

func (r *stageReader) apply(node *parser.Node) {
	var words []string
	for next := node.Next; next != nil && len(words) < maxWords; next = next.Next {
		words = append(words, next.Value)
	}
	switch instruction := strings.ToLower(node.Value); {
	case len(words) == 0:
	case instruction == "arg":
		for _, word := range words {
			if name, value, ok := strings.Cut(word, "="); ok && len(r.args) < maxVariables {
				r.args[name] = r.expand(value)
			}
		}
	case instruction == "from":
		r.startStage(words)
	case len(r.stages) > 0:
		r.applyToStage(r.stages[len(r.stages)-1], node, words)
	}
}

func (r *stageReader) startStage(words []string) {
	stage := dockerfile{base: r.expand(words[0]), env: map[string]string{}}
	if parent := r.named(stage.base); parent != nil {
		stage = *parent
		stage.stage, stage.env, stage.exposed = "", maps.Clone(parent.env), slices.Clone(parent.exposed)
	}
	if len(words) == 3 {
		stage.stage = strings.ToLower(words[2])
	}
	r.stages = append(r.stages, &stage)
}

func (r *stageReader) applyToStage(stage *dockerfile, node *parser.Node, words []string) {
	execForm := words
	if !node.Attributes["json"] {
		execForm = []string{"/bin/sh", "-c", strings.Join(words, " ")}
	}
	switch strings.ToLower(node.Value) {
	case "env":
		// The parser gives a name, a value and a separator.
		for i := 0; i+1 < len(words) && len(stage.env) < maxVariables; i += 3 {
			stage.env[words[i]] = r.expand(words[i+1])
		}
	case "expose":
		for _, word := range words {
			for _, field := range strings.Fields(r.expand(word)) {
				if port := portNumber(strings.TrimSuffix(field, "/tcp")); port != 0 {
					stage.exposed = append(stage.exposed, port)
				}
			}
		}
	case "entrypoint":
		stage.entrypoint = execForm
	case "cmd":
		stage.cmd = execForm
	case "copy", "add":
		stage.copies = true
		fromStage := slices.ContainsFunc(node.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--from") })
		if !fromStage && len(node.Heredocs) == 0 {
			for _, word := range words[:len(words)-1] {
				r.sources = append(r.sources, r.expand(word))
			}
		}
	}
}

// otherPorts are for TLS, SSH, debuggers, metrics, FastCGI and databases.
var otherPorts = []int{22, 443, 2019, 3306, 5005, 5432, 5678, 6379, 8443, 9229, 27017, 35729}

// basePorts are the ports of web servers' images.
var basePorts = []struct {
	image *regexp.Regexp
	port  int
}{
	{regexp.MustCompile(`nginx-unprivileged|bitnami/nginx|(^|/)(tomcat|jetty)\b|serversideup/php`), 8080},
	{regexp.MustCompile(`dotnet/(core/)?aspnet:[2-7]\.`), 80},
	{regexp.MustCompile(`(^|/)(nginx|httpd|caddy|openresty|frankenphp)(:|@|$)|(php|wordpress):.*apache|tiangolo/`), 80},
}

func (d *dockerfile) likelyPort() int {
	if port := portInCommand(d.command() + " " + d.env["ASPNETCORE_URLS"]); port != 0 {
		return port
	}
	exposed := slices.DeleteFunc(slices.Clone(d.exposed), func(port int) bool { return slices.Contains(otherPorts, port) })
	own := portNumber(d.env["PORT"])
	if len(exposed) > 0 && !slices.Contains(exposed, own) {
		return exposed[0]
	}
	for _, base := range basePorts {
		if base.image.MatchString(d.base) {
			return cmp.Or(own, base.port)
		}
	}
	return cmp.Or(own, defaultPortOf(d.command()))
}

var (
	portVariable = regexp.MustCompile(`\$\{?PORT\b`)
	portArgument = regexp.MustCompile(`(?:(?:^|\s)(?:--port|-p|-l|--listen|--server\.port|-Dserver\.port|http\.server)` +
		`[= ]+|(?:0\.0\.0\.0|\[::\]|[\s=*+]):)(\d{2,5})\b`)
	developmentCommand = regexp.MustCompile(`\b(?:nodemon|ts-node-dev|webpack-dev-server|ng serve|(?:next|nuxt|astro|` +
		`vite|remix|npm run|yarn|yarn run|pnpm|pnpm run|bun run) (?:dev|start:dev|watch)|dotnet watch|cargo watch|` +
		`sleep infinity|tail -f /dev/null)\b|--reload\b|(?:^|\s)air(?:\s|$)`)
	pythonServer = regexp.MustCompile(`\b(?:uvicorn|daphne|hypercorn|fastapi run|runserver)\b`)
)

// portInCommand returns the port that a command line names, or 0.
func portInCommand(line string) int {
	for _, match := range portArgument.FindAllStringSubmatch(line, 20) {
		if port := portNumber(match[1]); !slices.Contains(otherPorts, port) {
			return port
		}
	}
	return 0
}

// defaultPortOf returns the port of a server that ignores $PORT, or 0.
func defaultPortOf(line string) int {
	switch {
	case portVariable.MatchString(line):
		return 0
	case pythonServer.MatchString(line):
		return 8000
	case strings.Contains(line, "flask run"):
		return 5000
	case strings.Contains(line, "streamlit run"):
		return 8501
	}
	return 0
}

// portNumber returns 0 for text that is not a port.
func portNumber(text string) int {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}

// isDevelopmentName reports whether a path or a stage's name says that it is not for a deployment.
func isDevelopmentName(name string) bool {
	return containsAny(wordsOf(name), "dev", "develop", "development", "devcontainer", "local", "debug", "test", "tests",
		"testing", "e2e", "ci", "lint", "gitpod")
}

// isDevelopmentCommand reports whether a command line watches files, or only keeps a container alive.
func isDevelopmentCommand(line string) bool { return developmentCommand.MatchString(line) }
