package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	lookup := func(name string) (string, bool) {
		value, ok := map[string]string{"service": "web", "pr": "69", "loop": "${pr}"}[name]
		return value, ok
	}
	for text, want := range map[string]string{
		"":                    "",
		"${service}-gh-${pr}": "web-gh-69",
		"$pr $$ {pr} $":       "$pr $$ {pr} $",
		"$${pr} ${pr}":        "${pr} 69",
		"${loop}":             "${pr}",
		"${name}":             `error: unknown variable "${name}"`,
		"${}":                 `error: unknown variable "${}"`,
		"${pr":                "error: a ${ is never closed; add the }, or write $${ for a literal ${",
	} {
		got, err := Expand(text, lookup)
		if err != nil {
			got = fmt.Sprint("error: ", err)
		}
		if got != want {
			t.Errorf("Expand(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"${a}-${b}", "$${a}", "$$${", "${", "a$"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		escaped := strings.ReplaceAll(text, "${", "$${")
		if got, err := Expand(escaped, func(string) (string, bool) { return "", false }); got != text || err != nil {
			t.Errorf("escaped text gives %q, %v", got, err)
		}
		got, err := Expand("<${a}>", func(string) (string, bool) { return text, true })
		if got != "<"+text+">" || err != nil {
			t.Errorf("a value was expanded again: %q, %v", got, err)
		}
		got, err = Expand(text, func(name string) (string, bool) { return "${" + name + "}", true })
		if err == nil && !strings.Contains(text, "$${") && got != text {
			t.Errorf("variables that stand for themselves give %q", got)
		}
	})
}
