package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestTheSettingsPageMatchesTheCommandLine(t *testing.T) {
	text, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	parser, err := kong.New(&commands{})
	if err != nil {
		t.Fatal(err)
	}
	page, exists := string(text), map[string]bool{}
	for _, command := range parser.Model.Leaves(true) {
		if !strings.Contains(page, "`bot "+command.Path()) {
			t.Errorf("the page lacks `bot %s`", command.Path())
		}
		for _, group := range command.AllFlags(true) {
			for _, flag := range group {
				for _, variable := range flag.Envs {
					exists[variable] = true
					row := "| `" + variable + "` |"
					if flag.Default != "" {
						row += " `" + flag.Default + "` |"
					}
					if !strings.Contains(page, row) {
						t.Errorf("the page lacks the row %s", row)
					}
				}
			}
		}
	}
	for _, variable := range regexp.MustCompile(`BOT_[A-Z0-9_]+`).FindAllString(page, -1) {
		if !exists[variable] {
			t.Errorf("the page names %s, which no command reads", variable)
		}
	}
}
