package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPagesNameOnlyWhatTheModuleHas(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(t, err)
		return string(text)
	}
	declared := read("../../deploy/variables.tf") + read("../../deploy/outputs.tf")
	pages, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	assignments := regexp.MustCompile("(?s)(?:```hcl|tfvars <<END)\n(.*?)\n(?:```|END)")
	found := map[string]int{}
	for _, page := range pages {
		text := read(page)
		check := func(kind, pattern, in string) {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(in, -1) {
				found[kind]++
				if !strings.Contains(declared, kind+` "`+match[1]+`"`) {
					t.Errorf("%s names the %s %s, which deploy/ lacks", page, kind, match[1])
				}
			}
		}
		check("output", `output -raw (\w+)`, text)
		for _, block := range assignments.FindAllStringSubmatch(text, -1) {
			check("variable", `(?m)^(\w+) +=`, block[1])
		}
	}
	if found["output"] == 0 || found["variable"] == 0 {
		t.Errorf("the patterns no longer match the pages: found %v", found)
	}
}
