package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestExamplesRenderUnderTheirPolicyAndHaveTheirDockerfiles(t *testing.T) {
	for _, path := range exampleConfigs(t) {
		root, target := filepath.Dir(filepath.Dir(path)), targetUnder(t)
		if readme := filepath.Join(root, "README.md"); strings.Contains(readFile(t, readme), "rules:") {
			target.Rule = mustParsePolicy(t, yamlExamples(t, readme)[0]).Rule(target.Repo)
		}
		for _, service := range mustRender(t, readFile(t, path), target).Services {
			dockerfile := "Dockerfile"
			if b := service.Build; b != nil {
				dockerfile = filepath.Join(b.Context, cmp.Or(b.Dockerfile, dockerfile))
			}
			if _, err := os.Stat(filepath.Join(root, dockerfile)); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTheMonorepoDeploysWhatItsReadmeSays(t *testing.T) {
	file := mustParse(t, readFile(t, "../../examples/monorepo/.github/preview.yaml"))
	for changed, want := range map[string][]string{
		"api/schema.sql": {"web", "api"}, "web/server.py": {"web"}, "api/README.md": nil, "LICENSE": nil,
	} {
		if got := file.Select([]string{changed}); !slices.Equal(got, want) {
			t.Errorf("%s: Select = %q, want %q", changed, got, want)
		}
	}
}
