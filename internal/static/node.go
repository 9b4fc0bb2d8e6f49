package static

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// NodeImage builds a site that names neither an image nor a version of Node.js.
const NodeImage = nodeRepository + "24"

const (
	nodeRepository = "docker.io/library/node:"

	maxManifestBytes = 256 << 10
	// headBytes holds a version file, or the part of a lockfile that names its format.
	headBytes = 512

	// ensureCorepack is for Node.js 25 and later, which come without corepack.
	ensureCorepack = "{ command -v corepack || npm install --global --force corepack; } && "
)

// manifest is the part of package.json that decides how to install.
type manifest struct {
	PackageManager string          `json:"packageManager"`
	Workspaces     json.RawMessage `json:"workspaces"`
	// Scripts is not a map of strings, because people keep comments there as lists.
	Scripts map[string]json.RawMessage `json:"scripts"`
	Engines json.RawMessage            `json:"engines"`

	text string
}

// lockfiles are in the order of preference. A stray package-lock.json often lies beside another manager's lockfile.
var lockfiles = []struct{ name, manager string }{
	{"pnpm-lock.yaml", "pnpm"}, {"yarn.lock", "yarn"}, {"bun.lock", "bun"}, {"bun.lockb", "bun"},
	{"npm-shrinkwrap.json", "npm"}, {"package-lock.json", "npm"},
}

var (
	// installSettings are what an install may read besides package.json and the lockfile.
	installSettings = []string{".npmrc", ".yarnrc", ".yarnrc.yml", ".yarn", "bunfig.toml", "patches"}
	// needWholeContext are signs that an install reads other files of the context.
	needWholeContext = []string{"pnpm-workspace.yaml", ".pnpmfile.cjs", "binding.gyp", "prisma"}
	installScripts   = []string{"preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare"}
	localDependency  = regexp.MustCompile(`"(file:|link:|portal:|workspace:|patch:|\.\.?/)`)

	managerPattern = regexp.MustCompile(`^(npm|pnpm|yarn|bun)@(\d+)((?:\.\d+){0,2})`)
	nodeVersion    = regexp.MustCompile(`^[v^~]?(\d\d)(\.[\dx]+){0,2}$`)
	pnpmFormat     = regexp.MustCompile(`lockfileVersion: *['"]?(\d+)`)
	berryFormat    = regexp.MustCompile(`__metadata:\s+version: (\d+)`)
)

// prepareNode begins a stage that has Node.js, the context's files and the installed dependencies.
func (d *dockerfile) prepareNode(context Context) error {
	m, err := readManifest(context)
	if err != nil {
		return err
	}
	image, err := nodeImage(context, m)
	if err != nil {
		return err
	}
	d.beginBuild(image)
	d.line("ENV PATH=" + workFolder + "/node_modules/.bin:$PATH COREPACK_ENABLE_DOWNLOAD_PROMPT=0")
	if m.text == "" {
		d.copy(".", "./")
		return nil
	}
	lockfile, install, err := installCommand(context, m)
	if err != nil {
		return err
	}
	if m.installReadsContext() || slices.ContainsFunc(needWholeContext, context.Has) {
		d.copy(".", "./")
		d.run(install)
		return nil
	}
	for _, name := range append([]string{"package.json", lockfile}, installSettings...) {
		if name != "" && context.Has(name) {
			d.copy(name, "./"+name)
		}
	}
	d.run(install)
	d.copy(".", "./")
	return nil
}

// readManifest returns the zero manifest if the context has no package.json.
func readManifest(context Context) (m manifest, err error) {
	if m.text, err = context.Read("package.json", maxManifestBytes+1); err != nil || m.text == "" {
		return m, err
	}
	if len(m.text) > maxManifestBytes {
		return m, badSource("the site's package.json is over %d KiB", maxManifestBytes>>10)
	}
	if err := json.Unmarshal([]byte(withoutBOM(m.text)), &m); err != nil {
		return m, badSource("the site's package.json cannot be read: %v", err)
	}
	return m, nil
}

func withoutBOM(text string) string { return strings.TrimPrefix(text, "\uFEFF") }

func (m manifest) installReadsContext() bool {
	hasScript := func(name string) bool { return m.Scripts[name] != nil }
	return m.Workspaces != nil || slices.ContainsFunc(installScripts, hasScript) || localDependency.MatchString(m.text)
}

// nodeImage follows the first setting that names one major version. An alias or an open range names none.
func nodeImage(context Context, m manifest) (string, error) {
	var versions []string
	for _, name := range []string{".nvmrc", ".node-version"} {
		text, err := context.Read(name, headBytes)
		if err != nil {
			return "", err
		}
		versions = append(versions, strings.TrimSpace(withoutBOM(text)))
	}
	var engines struct{ Node string }
	_ = json.Unmarshal(m.Engines, &engines) // npm too ignores an `engines` of another shape.
	for _, version := range append(versions, engines.Node) {
		if match := nodeVersion.FindStringSubmatch(version); match != nil {
			return nodeRepository + match[1], nil
		}
	}
	return NodeImage, nil
}

// installCommand returns the lockfile, which may be "", and the script that installs the package manager and
// then the dependencies.
func installCommand(context Context, m manifest) (lockfile, script string, _ error) {
	var manager, major, minor string
	if m.PackageManager != "" {
		match := managerPattern.FindStringSubmatch(m.PackageManager)
		if match == nil {
			return "", "", badSource("the site's package.json has the packageManager %.100q: "+
				"write npm, pnpm, yarn or bun with a version, such as pnpm@10.4.1", m.PackageManager)
		}
		manager, major, minor = match[1], match[2], match[3]
	}
	for _, candidate := range lockfiles {
		if context.Has(candidate.name) && cmp.Or(manager, candidate.manager) == candidate.manager {
			lockfile, manager = candidate.name, candidate.manager
			break
		}
	}
	var head string
	if major == "" && (manager == "pnpm" || manager == "yarn") {
		var err error
		if head, err = context.Read(lockfile, headBytes); err != nil {
			return "", "", err
		}
	}
	manager = cmp.Or(manager, "npm")
	script = getManager(manager, major+minor, head) + manager
	switch {
	case lockfile == "", berryFormat.MatchString(head):
		// With no version named, Yarn may be newer than the lockfile's format, and must be free to convert it.
		return lockfile, script + " install", nil
	case manager == "npm":
		return lockfile, script + " ci", nil
	case manager == "yarn" && major != "" && major != "1":
		return lockfile, script + " install --immutable", nil
	default:
		return lockfile, script + " install --frozen-lockfile", nil
	}
}

// getManager returns the start of a script, which puts a package manager on PATH. With no version from
// package.json, the head of the lockfile picks a release that reads the lockfile's format.
func getManager(manager, version, head string) string {
	format := func(pattern *regexp.Regexp) string {
		if match := pattern.FindStringSubmatch(head); match != nil {
			return match[1]
		}
		return ""
	}
	switch {
	case manager == "bun": // Corepack does not know bun.
		return "npm install --global bun@" + cmp.Or(version, "1") + " && "
	case version != "":
		return ensureCorepack + "corepack enable " + manager + " && "
	case manager == "pnpm":
		release := cmp.Or(map[string]string{"5": "7", "6": "8"}[format(pnpmFormat)], "10")
		return "npm install --global pnpm@" + release + " && "
	case manager == "yarn" && format(berryFormat) != "":
		release := cmp.Or(map[string]string{"4": "2", "5": "3", "6": "3"}[format(berryFormat)], "4")
		return ensureCorepack + "corepack enable yarn && corepack prepare yarn@" + release + " --activate && "
	case manager == "yarn":
		return "{ command -v yarn || npm install --global yarn@1; } && "
	default:
		return ""
	}
}
