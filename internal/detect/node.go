package detect

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// nodePackage is a package.json.
type nodePackage struct {
	Name, Main, PackageManager             string
	Scripts, Dependencies, DevDependencies map[string]string
	Workspaces                             json.RawMessage

	repo *repository
	dir  string
	// root is the folder of the workspace that the package is in, or dir.
	root string
}

func (p *nodePackage) uses(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return p.Dependencies[name]+p.DevDependencies[name] != "" })
}

// config returns the text of a tool's config file, such as vite.config.ts.
func (p *nodePackage) config(tool string) string {
	stem := tool + ".config."
	return p.repo.code(p.repo.first(p.dir, stem+"ts", stem+"js", stem+"mjs", stem+"mts", stem+"cjs"))
}

func (p *nodePackage) manager() string {
	if name, _, _ := strings.Cut(p.PackageManager, "@"); slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, name) {
		return name
	}
	switch path.Base(p.repo.first(p.root, "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock", "bun.lock", "bun.lockb")) {
	case "pnpm-lock.yaml", "pnpm-workspace.yaml":
		return "pnpm"
	case "yarn.lock":
		return "yarn"
	case "bun.lock", "bun.lockb":
		return "bun"
	}
	return "npm"
}

// inFolder returns a command line that starts at the workspace's root and runs in the package's folder.
func (p *nodePackage) inFolder(command string) string {
	if p.root == p.dir || command == "" {
		return command
	}
	return "cd " + shellWord(relativeTo(p.root, p.dir)) + " && " + command
}

// workspaceOf returns the nearest folder above dir that declares a workspace, or dir.
func workspaceOf(repo *repository, dir string) string {
	for at := dir; at != "."; {
		at = path.Dir(at)
		var parent nodePackage
		_ = json.Unmarshal([]byte(repo.text(path.Join(at, "package.json"))), &parent) // Its own reader reports a fault.
		hasOwnLock := repo.first(dir, "package-lock.json", "yarn.lock", "pnpm-lock.yaml") != ""
		if !hasOwnLock && (parent.Workspaces != nil || repo.isFile(path.Join(at, "pnpm-workspace.yaml"))) {
			return at
		}
	}
	return dir
}

func readNode(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "package.json"), dir: dir}
	if f.source == "" {
		return nil
	}
	p := &nodePackage{repo: repo, dir: dir}
	if !f.decode(repo, json.Unmarshal, p) {
		return f
	}
	p.root = workspaceOf(repo, dir)
	if f.kind, f.static = p.site(); f.static != nil {
		f.static.Context = p.root
		f.static.Output = path.Join(relativeTo(p.root, dir), f.static.Output)
		f.static.Command = p.buildCommand(f.static.Command)
		return f
	}
	f.kind, f.start = p.server()
	f.start = p.inFolder(f.start)
	if f.kind != "" {
		p.addBuild(f)
		p.addDatabase(f)
		p.addVariables(f)
	}
	return f
}

// buildCommand returns what builds the package, and first the workspace's packages that it needs.
func (p *nodePackage) buildCommand(withoutScript string) string {
	switch manager := p.manager(); {
	case withoutScript != "":
		return p.inFolder(withoutScript)
	case p.root != p.dir && p.Name != "" && p.repo.isFile(path.Join(p.root, "turbo.json")):
		return "npx turbo run build --filter " + shellWord(p.Name)
	case p.root != p.dir && p.Name != "" && manager == "pnpm":
		return "pnpm --filter " + shellWord(p.Name+"...") + " run build"
	default:
		return p.inFolder(manager + " run build")
	}
}

// nodeServers are the frameworks that need a server. start is for a package with no start script.
var nodeServers = []struct{ dependency, kind, start string }{
	{"next", "a Next.js application", "npx next start"},
	{"nuxt", "a Nuxt application", "node .output/server/index.mjs"},
	{"@sveltejs/kit", "a SvelteKit application", "node build"},
	{"astro", "an Astro application", "node dist/server/entry.mjs"},
	{"@remix-run/node", "a Remix application", "npx remix-serve build/server/index.js"},
	{"@react-router/node", "a React Router application", "npx react-router-serve build/server/index.js"},
	{"@tanstack/react-start", "a TanStack Start application", "node .output/server/index.mjs"},
	{"@solidjs/start", "a SolidStart application", "node .output/server/index.mjs"},
	{"@nestjs/core", "a NestJS application", "node dist/main"},
}

var (
	httpLibraries = []string{"express", "fastify", "koa", "hono", "@hapi/hapi", "restify", "@adonisjs/core", "socket.io"}
	// notAServer matches a start script that runs a development server, or no web server at all.
	notAServer = regexp.MustCompile(`^(?:vite|webpack|parcel|expo|react-native|electron|turbo|lerna|nx|nest start|` +
		`astro|react-scripts|docusaurus|gatsby|hugo|serve|(?:live|lite|http)-server|browser-sync)\b`)
)

// server returns the kind of server, and its start command. Both are empty if the package has none.
func (p *nodePackage) server() (kind, start string) {
	for _, script := range []string{"start:prod", "start"} {
		line := p.Scripts[script]
		serves := line != "" && !notAServer.MatchString(line) && !isDevelopmentCommand(line)
		if start == "" && serves {
			start = "npm run " + script
		}
	}
	if start == "npm run start" {
		start = npmStart
	}
	if start != "" && p.manager() == "yarn" { // Only Yarn can run a script that uses Plug'n'Play.
		start = "yarn" + strings.TrimPrefix(start, "npm")
	}
	for _, server := range nodeServers {
		isApplication := p.Scripts["build"] != "" && (server.dependency != "next" || p.isNextApplication())
		if p.uses(server.dependency) && isApplication {
			return server.kind, cmp.Or(start, server.start)
		}
	}
	pnpm := p.repo.text(path.Join(p.dir, "pnpm-workspace.yaml"))
	isWorkspace := p.Workspaces != nil || strings.Contains(pnpm, "packages:")
	if entry := p.entry(); start == "" && entry != "" && p.uses(httpLibraries...) && path.Ext(entry) != ".ts" {
		start = "node " + shellWord(relativeTo(p.dir, entry))
	}
	if start == "" || isWorkspace && !p.uses(httpLibraries...) {
		return "", ""
	}
	return "a Node.js application", start
}

// npmStart is what buildpacks run by themselves.
const npmStart = "npm start"

// isNextApplication tells an application from a library that only imports Next.js.
func (p *nodePackage) isNextApplication() bool {
	return strings.Contains(p.Scripts["build"]+p.Scripts["dev"], "next") || p.config("next") != ""
}

func (p *nodePackage) entry() string {
	return p.repo.first(p.dir, "server.js", p.Main, "app.js", "index.js", "src/server.js", "src/index.js", "src/app.js",
		"src/main.ts", "src/server.ts", "src/index.ts")
}

func (p *nodePackage) addBuild(f *facts) {
	f.build = &Build{Context: p.root}
	if p.uses("@t3-oss/env-nextjs", "@t3-oss/env-core") {
		f.buildArgs = map[string]string{"SKIP_ENV_VALIDATION": "1"}
	}
	if p.root != p.dir && p.Scripts["build"] != "" {
		var root nodePackage
		_ = json.Unmarshal([]byte(p.repo.text(path.Join(p.root, "package.json"))), &root) // A fault gives the note below.
		if root.Scripts["build"] == "" {
			f.noteForBuildpacks("a build script in the workspace's package.json that builds this package")
		}
	}
	if p.uses("@sveltejs/kit") && !p.uses("@sveltejs/adapter-node") {
		f.noteForBuildpacks("@sveltejs/adapter-node or @sveltejs/adapter-static as SvelteKit's adapter")
	}
	if p.uses("astro") {
		f.decide("HOST", "0.0.0.0")
		if !p.uses("@astrojs/node") {
			f.noteForBuildpacks("@astrojs/node in standalone mode as Astro's adapter")
		}
	}
}

var prismaProvider = regexp.MustCompile(`datasource\s+\w+\s*\{[^}]*?provider\s*=\s*"(\w+)"`)

func (p *nodePackage) addDatabase(f *facts) {
	f.redis = p.uses("bullmq", "bull", "ioredis", "redis")
	dependencies := strings.Join(slices.Collect(maps.Keys(p.Dependencies)), " ")
	f.database = cmp.Or(engineIn(p.config("drizzle")), engineIn(dependencies))
	schemas := p.repo.findUnder(p.root, func(name string) bool { return path.Base(name) == "schema.prisma" })
	if len(schemas) > 0 {
		schema := p.repo.code(schemas[0])
		f.database = engineIn(submatch(prismaProvider, schema))
		f.addVariablesIn(schema)
		action := "db push"
		if p.repo.isDir(path.Join(path.Dir(schemas[0]), "migrations")) {
			action = "migrate deploy"
		}
		// Buildpacks remove development dependencies, so npx may have to fetch the same major version.
		tool := "prisma"
		if major := submatch(majorVersion, p.Dependencies["prisma"]+p.DevDependencies["prisma"]); major != "" {
			tool += "@" + major
		}
		f.migrate = "npx --yes " + tool + " " + action
		if name := relativeTo(p.root, schemas[0]); name != "prisma/schema.prisma" {
			f.migrate += " --schema " + shellWord(name)
		}
		return
	}
	for _, script := range []string{"db:migrate", "migrate", "migration:run", "db:push"} {
		if line := p.Scripts[script]; line != "" {
			if program, _, _ := strings.Cut(line, " "); p.DevDependencies[program] == "" {
				f.migrate = p.inFolder("npm run " + script)
			} else {
				f.note(Needed, "%s in dependencies, so that `npm run %s` can be the hook `migrate`", program, script)
			}
			return
		}
	}
}

var (
	majorVersion = regexp.MustCompile(`^[\^~]?(\d+)\.`)
	nodePort     = regexp.MustCompile(`(?i)(?:\.listen\(\s*|\bport\s*[=:]\s*)(\d{2,5})\b`)
)

func (p *nodePackage) addVariables(f *facts) {
	code := p.repo.code(p.entry())
	f.addVariablesIn(code)
	f.mayBeTool = !p.usesServerFramework()
	f.needsNoPort = strings.Contains(code, "env.PORT") || p.usesServerFramework() && !p.uses("@nestjs/core")
	f.port = portInCommand(p.Scripts["start"])
	if !f.needsNoPort && strings.Contains(code, "listen(") {
		f.port = cmp.Or(f.port, portNumber(submatch(nodePort, code)))
	}
	if p.uses("next-auth", "@auth/core", "@auth/sveltekit") {
		f.decide("AUTH_TRUST_HOST", "true")
	}
	if p.uses("@sveltejs/kit") {
		f.decide("ORIGIN", "${url}")
	}
}
