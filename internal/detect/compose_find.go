package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var composeFileName = regexp.MustCompile(`^(?:docker-)?compose((?:[.-][\w.-]+)?)\.ya?ml$`)

// composeVariant returns "" for compose.yaml, and "prod" for compose.prod.yaml.
func composeVariant(name string) (variant string, isCompose bool) {
	match := composeFileName.FindStringSubmatch(path.Base(name))
	if match == nil {
		return "", false
	}
	return strings.TrimLeft(match[1], ".-"), true
}

func isProductionName(name string) bool {
	return containsAny(wordsOf(name), "prod", "production", "preview", "release")
}

// composeFilesIn returns the Compose files of one folder.
func composeFilesIn(repo *repository, dir string) (names []string) {
	for _, entry := range repo.list(dir) {
		if _, ok := composeVariant(entry.Name()); ok {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// composeRank orders files from the likeliest: production, the plain name, other names, development.
func composeRank(name string) int {
	switch variant, _ := composeVariant(name); {
	case isDevelopmentName(variant) || variant == "override":
		return 3
	case isProductionName(variant):
		return 0
	case variant == "":
		return 1
	}
	return 2
}

// findCompose returns the likeliest Compose file, or "". deployable is false if the file is only for
// development. A file that cannot be loaded counts as deployable, so that readCompose gives the cause.
func findCompose(repo *repository) (name string, deployable bool) {
	var names []string
	for _, dir := range []string{".", "docker", ".docker", "deploy", "deployment", "infra"} {
		found := composeFilesIn(repo, dir)
		slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(composeRank(a), composeRank(b)) })
		names = append(names, found...)
	}
	for _, candidate := range names[:min(len(names), 8)] {
		if composeRank(candidate) == 3 {
			continue
		}
		reader, err := newComposeReader(repo, candidate, ComposeOptions{})
		if err == nil && reader.isDeployable() {
			return reader.files[0], true
		}
		if name == "" {
			name, deployable = candidate, err != nil
		}
	}
	if name == "" && len(names) > 0 {
		name = names[0]
	}
	return name, deployable
}

// composeLayers returns the files that make one project with name. A file that only amends services is
// laid over the folder's plain file, and a plain file gets the production file that amends it.
func composeLayers(repo *repository, name string) []string {
	variant, isCompose := composeVariant(name)
	if !isCompose {
		return []string{name}
	}
	for _, other := range composeFilesIn(repo, path.Dir(name)) {
		switch rank := composeRank(other); {
		case variant == "" && rank == 0 && isComposeOverlay(repo, other):
			return []string{name, other}
		case variant != "" && rank == 1 && isComposeOverlay(repo, name):
			return []string{other, name}
		}
	}
	return []string{name}
}

func isComposeOverlay(repo *repository, name string) bool {
	raw, _ := (&composeLoader{}).decode([]byte(repo.text(name)))
	services := mappingAt(raw, "services")
	for key := range services {
		service := mappingAt(services, key)
		if service["image"] == nil && service["build"] == nil && service["extends"] == nil {
			return true
		}
	}
	return false
}

// isDeployable reports whether the file runs the repository's application in a form that can be deployed.
func (r *composeReader) isDeployable() bool {
	hasSource := r.repo.first(".", "Dockerfile", "package.json", "go.mod", "pyproject.toml", "requirements.txt",
		"Gemfile", "composer.json", "pom.xml", "build.gradle", "build.gradle.kts", "Cargo.toml", "mix.exs") != ""
	return slices.ContainsFunc(r.units, func(u *composeUnit) bool {
		// Beside source code, a ready-made image is something that the application uses.
		return u.role == roleWeb && !u.development && (u.out.Build != nil || !hasSource)
	})
}
