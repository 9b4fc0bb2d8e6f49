package detect

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var plainVersion = regexp.MustCompile(`^(?:ruby-)?(\d+\.\d+)`)

// runtimePins are the files that pin a version for buildpacks, with the default builder's oldest version.
var runtimePins = []struct {
	language, file string
	manifests      []string
	pattern        *regexp.Regexp
	oldest         string
}{
	{"Python", ".python-version", []string{"requirements.txt", "pyproject.toml", "Pipfile"}, plainVersion, "3.13"},
	{"Ruby", ".ruby-version", []string{"Gemfile"}, plainVersion, "3.2"},
	{"Node.js", "package.json", []string{"package.json"}, regexp.MustCompile(`"node"\s*:\s*"[\^~]?(\d+)[\d.x]*"`), "22"},
}

// checkRuntime returns a note if the project pins a version that the default builder lacks.
func checkRuntime(repo *repository, dir, manifest string) (notes []Note) {
	if repo.isFile(path.Join(dir, "project.toml")) {
		return nil
	}
	for _, pin := range runtimePins {
		name := path.Join(dir, pin.file)
		version := submatch(pin.pattern, repo.text(name))
		if version != "" && slices.Contains(pin.manifests, path.Base(manifest)) && isOlder(version, pin.oldest) {
			notes = append(notes, Note{Needed, name, fmt.Sprintf("%s %s or later, or a project.toml that names "+
				"an older builder; the default builder lacks %s", pin.language, pin.oldest, version)})
		}
	}
	return notes
}

func isOlder(a, b string) bool {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(a, b string) int {
		x, _ := strconv.Atoi(a)
		y, _ := strconv.Atoi(b)
		return x - y
	}) < 0
}
