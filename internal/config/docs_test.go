package config

import (
	"strings"
	"testing"
)

const (
	configPage = "../../docs/config.md"
	policyPage = "../../docs/policy.md"
)

func yamlExamples(t *testing.T, path string) []string {
	t.Helper()
	blocks := strings.Split(readFile(t, path), "```yaml\n")[1:]
	if len(blocks) == 0 {
		t.Fatalf("%s has no examples", path)
	}
	for i := range blocks {
		blocks[i], _, _ = strings.Cut(blocks[i], "```")
	}
	return blocks
}

func TestDocumentedFilesRenderUnderDocumentedPolicies(t *testing.T) {
	for _, policy := range yamlExamples(t, policyPage) {
		target := targetUnder(t)
		target.Gateway = testGateway
		target.Rule = mustParsePolicy(t, policy).Rule(target.Repo)
		for _, file := range yamlExamples(t, configPage) {
			mustRender(t, file, target)
		}
	}
}

// words returns every key and choice of a shape, at any depth.
func words(t *testing.T, s shape) []string {
	t.Helper()
	all := s.choices
	if s.item != nil {
		all = append(all, words(t, *s.item)...)
	}
	for _, p := range s.keys {
		if p.doc == "" || p.shape.form == "" {
			t.Errorf("%s has no description or no form", p.name)
		}
		all = append(append(all, p.name), words(t, p.shape)...)
	}
	return all
}

func TestEveryKeyIsDocumented(t *testing.T) {
	for path, s := range map[string]shape{configPage: object(fileTable()).shape, policyPage: object(policyTable()).shape} {
		page := readFile(t, path)
		for _, word := range words(t, s) {
			if !strings.Contains(page, "`"+word+"`") {
				t.Errorf("%s does not mention `%s`", path, word)
			}
		}
	}
}
