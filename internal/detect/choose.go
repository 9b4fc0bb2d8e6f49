package detect

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// projectReaders are in order of precedence. A server's project often has a package.json for its assets.
var projectReaders = []func(*repository, string) *facts{
	readRuby, readPHP, readPython, readJVM, readPhoenix, readDotNet, readHugo, readGo, readNode, readJekyll, readMkDocs,
}

var manifestNames = []string{
	"package.json", "Gemfile", "composer.json", "requirements.txt", "pyproject.toml", "Pipfile", "pom.xml",
	"build.gradle", "build.gradle.kts", "mix.exs", "go.mod", "hugo.toml", "hugo.yaml", "config.toml", "_config.yml",
	"mkdocs.yml", "Cargo.toml",
}

// readProjects returns what each reader knows about a folder. Those with something to serve come first.
func readProjects(repo *repository, dir string) (servable, others []*facts) {
	for _, read := range projectReaders {
		if f := read(repo, dir); f != nil && f.kind != "" {
			servable = append(servable, f)
		} else if f != nil {
			others = append(others, f)
		}
	}
	return servable, others
}

// nestedProjects returns the applications below the root, the likeliest first.
func nestedProjects(repo *repository) []*facts {
	var dirs []string
	for _, name := range repo.findUnder(".", func(name string) bool {
		return strings.Contains(name, "/") && slices.Contains(manifestNames, path.Base(name))
	}) {
		dirs = append(dirs, path.Dir(name))
	}
	dirs = slices.Compact(dirs)
	slices.SortStableFunc(dirs, func(a, b string) int { return cmp.Compare(rankOfFolder(a), rankOfFolder(b)) })
	var found []*facts
	for _, dir := range dirs[:min(len(dirs), 20)] {
		if servable, _ := readProjects(repo, dir); len(servable) > 0 {
			found = append(found, servable[0])
		}
	}
	return found
}

// rankOfFolder is lowest for the folder that most likely holds what a reviewer wants to open.
func rankOfFolder(dir string) int {
	switch words := wordsOf(path.Base(dir)); {
	case dir == ".":
		return 0
	case containsAny(words, "docs", "doc", "documentation", "storybook", "admin", "worker", "job", "cli", "db", "proxy"):
		return 5
	case containsAny(words, "web", "app", "www", "site", "website"):
		return 1
	case containsAny(words, "server", "backend", "api", "frontend", "client"):
		return 2
	case strings.HasPrefix(dir, "apps/"):
		return 3
	}
	return 4
}

const forDevelopment = "the whole file, which is for development"

func isDockerfileName(name string) bool {
	words := wordsOf(path.Base(name))
	return containsAny(words, "dockerfile", "containerfile") &&
		!containsAny(words, "dockerignore", "md", "go", "js", "ts", "py", "rb", "tmpl", "tpl", "j2", "erb", "template")
}

// findDockerfiles returns the Dockerfiles that could make a deployment, the likeliest first, and the others.
func findDockerfiles(repo *repository) (deployable []*dockerfile, notes []Note) {
	names := repo.findUnder(".", isDockerfileName)
	rank := func(name string) int {
		switch words := wordsOf(path.Base(name)); {
		case containsAny(words, "prod", "production"):
			return 3 * rankOfFolder(path.Dir(name))
		case len(words) == 1:
			return 3*rankOfFolder(path.Dir(name)) + 1
		}
		return 3*rankOfFolder(path.Dir(name)) + 2
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	for _, name := range names[:min(len(names), 20)] {
		switch d, err := deployableStage(repo, name); {
		case err != nil:
			notes = append(notes, Note{Dropped, name, "the whole file, which cannot be read as a Dockerfile"})
		case d != nil:
			deployable = append(deployable, d)
		case name == "Dockerfile":
			notes = append(notes, Note{Dropped, name, forDevelopment})
		}
	}
	return deployable, notes
}

// deployableStage returns the last stage that is for a deployment, or nil.
func deployableStage(repo *repository, name string) (*dockerfile, error) {
	last, err := readDockerfile(repo, name, "")
	if err != nil {
		return nil, err
	}
	if !last.development && last.copies {
		last.stage = "" // The last stage needs no target.
		return last, nil
	}
	for _, stage := range slices.Backward(last.stages[max(0, len(last.stages)-10):]) {
		d, err := readDockerfile(repo, name, stage)
		if err == nil && !d.development && d.copies && (d.command() != "" || d.port != 0) {
			return d, nil
		}
	}
	return nil, nil
}

// contextOf returns the folder, at or above the Dockerfile's, that has most of what the Dockerfile copies.
func contextOf(repo *repository, d *dockerfile) string {
	best, bestScore := ".", -1
	for dir := path.Dir(d.path); ; dir = path.Dir(dir) {
		score := 0
		if repo.first(dir, manifestNames...) != "" {
			score++
		}
		for _, source := range d.sources[:min(len(d.sources), 50)] {
			name := path.Join(dir, source)
			if name != dir && (repo.isFile(name) || repo.isDir(name)) {
				score += 2
			}
		}
		if score > bestScore || score == 0 && bestScore == 0 && isPackagingFolder(best) {
			best, bestScore = dir, score
		}
		if dir == "." {
			return best
		}
	}
}

func isPackagingFolder(dir string) bool {
	return containsAny(wordsOf(dir), "docker", "deploy", "deployment", "build", "infra", "ops")
}

// relativeTo returns the path from a folder to name. Both start at the repository's root.
func relativeTo(dir, name string) string {
	relative, err := filepath.Rel(dir, name)
	if err != nil {
		return name
	}
	return filepath.ToSlash(relative)
}

var plainWord = regexp.MustCompile(`^[\w@./:=-]+$`)

// shellWord quotes text for a shell, if it needs quotes.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
