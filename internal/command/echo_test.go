package command_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/command"
	"github.com/previewbot/previewbot/internal/ledger"
)

// ourComments returns every golden comment, and one whose log holds commands.
func ourComments(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../report/testdata/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no golden comments: %v", err)
	}
	comments := map[string]string{}
	for _, path := range paths {
		golden, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		comments[filepath.Base(path)], _, _ = strings.Cut(string(golden), "<!-- The check -->")
	}
	log := "```text\nComment /preview help for commands.\n\n/preview share\n```\n\n<sub>"
	comments["log"] = strings.Replace(comments["reply-forbidden.md"], "<sub>", log, 1)
	return comments
}

func remove(pattern, text string) string {
	return regexp.MustCompile(pattern).ReplaceAllString(text, "")
}

// mailForms returns what mail programs can make of a comment. The last forms put
// each command on a line of its own, which is the worst that wrapping can do.
func mailForms(markdown string) map[string]string {
	plain := remove("<!--.*?-->|```\\w*|</?sub>|[`*#]|(?m:^> )", markdown)
	isolate := regexp.MustCompile(`/preview \w+( [0-9a-f]{40})?`)
	isolated := isolate.ReplaceAllString(plain, "\n\n$0\n\n")
	return map[string]string{
		"as written":     markdown,
		"plain":          plain,
		"no blank lines": regexp.MustCompile(`\n+`).ReplaceAllString(plain, "\n"),
		"cell by cell":   strings.ReplaceAll(plain, "|", "\n"),
		"quoted":         "> " + strings.ReplaceAll(plain, "\n", "\n> "),
		"isolated":       isolated,
		"ASCII":          remove(`[^\x00-\x7f]`, isolated),
	}
}

func TestNoEchoOfOurCommentIsACommand(t *testing.T) {
	for name, comment := range ourComments(t) {
		for form, echo := range mailForms(comment) {
			for _, above := range []string{"", "Do not run it.\r\n\r\nAm Montag schrieb jemand:\r\n"} {
				mail := above + strings.ReplaceAll(echo, "\n", "\r\n")
				if got, found := command.Parse(mail); found && got.Problem == "" {
					t.Errorf("%s, %s, below %q, means %+v", name, form, above, got)
				}
			}
			if got, _ := command.Parse("Done.\n/preview stop\n\n" + echo); got != (ledger.Command{Verb: ledger.VerbStop}) {
				t.Errorf("a command above %s, %s, means %+v", name, form, got)
			}
		}
	}
}
