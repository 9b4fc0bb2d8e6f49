package deploy_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPagesNameOnlyWhatTheModuleHas(t *testing.T) {
	declared := readText(t, "../../deploy/variables.tf") + readText(t, "../../deploy/outputs.tf")
	pages, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	assignments := regexp.MustCompile("(?s)(?:```hcl|tfvars <<END)\n(.*?)\n(?:```|END)")
	found := map[string]int{}
	for _, page := range pages {
		text := readText(t, page)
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
