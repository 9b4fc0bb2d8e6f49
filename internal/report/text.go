package report

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/previewbot/previewbot/internal/terminal"
)

// Text from outside reaches Markdown only through code or block, where GitHub
// renders no markup, link or mention.

var (
	backticks = regexp.MustCompile("`+")
	// GitHub's parser, cmark-gfm, takes no more than 80 backticks as a span's
	// delimiter, and lets 255 close any block. Text keeps only shorter runs.
	longRun = regexp.MustCompile("(`{40})`+")
)

// quotable returns printable text that a fence can enclose.
func quotable(text string) string { return longRun.ReplaceAllString(terminal.Plain(text), "${1}…") }

// fence returns a run of at least n backticks that text cannot close.
func fence(text string, n int) string {
	if strings.Contains(text, "`") {
		for _, run := range backticks.FindAllString(text, -1) {
			n = max(n, len(run)+1)
		}
	}
	return strings.Repeat("`", n)
}

// code returns text as a code span on one line. It is not for table cells,
// which a pipe would end.
func code(text string) string {
	text = strings.Join(strings.Fields(quotable(Cut(text, 500))), " ")
	delimiter := fence(text, 1)
	if len(delimiter) > 1 || text == "" {
		text = " " + text + " "
	}
	return delimiter + text + delimiter
}

// block returns text as a fenced code block.
func block(text string) string {
	text = strings.Trim(quotable(text), "\n")
	delimiter := fence(text, 3)
	return delimiter + "text\n" + text + "\n" + delimiter
}

// Cut shortens text to at most limit bytes of valid UTF-8, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "…"
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) <= limit {
		return text
	}
	end := max(0, limit-len(mark))
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// short is also for table cells. A commit can come from an annotation that anyone
// in the project may edit, so it loses any pipe.
func short(commit string) string {
	return code(strings.ReplaceAll(commit[:min(7, len(commit))], "|", "?"))
}

// list joins items as prose does: "a", "a or b", "a, b or c".
func list(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}
