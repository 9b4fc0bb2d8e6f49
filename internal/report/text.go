package report

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/previewbot/previewbot/internal/terminal"
)

// Untrusted text enters Markdown only through codeSpan or codeBlock. GitHub renders no markup, link or
// mention inside those.

var (
	backticks = regexp.MustCompile("`+")
	// GitHub's parser, cmark-gfm, accepts at most 80 backticks as the delimiter of a code span. A run of
	// 255 backticks closes any code block. So long runs in the text are shortened.
	longRun = regexp.MustCompile("(`{40})`+")
)

// quotable returns printable text that a fence can enclose.
func quotable(text string) string { return longRun.ReplaceAllString(terminal.Plain(text), "${1}…") }

// fence returns a run of at least n backticks that is longer than any run in text.
func fence(text string, n int) string {
	if strings.Contains(text, "`") {
		for _, run := range backticks.FindAllString(text, -1) {
			n = max(n, len(run)+1)
		}
	}
	return strings.Repeat("`", n)
}

// codeSpan returns text as a code span on one line. Do not use it in a table cell, because a pipe in
// the text would end the cell.
func codeSpan(text string) string {
	text = strings.Join(strings.Fields(quotable(Cut(text, 500))), " ")
	delimiter := fence(text, 1)
	if len(delimiter) > 1 || text == "" {
		text = " " + text + " "
	}
	return delimiter + text + delimiter
}

// codeBlock returns text as a fenced code block.
func codeBlock(text string) string { return codeBlockOf("text", text) }

// codeBlockOf returns text as a fenced code block that GitHub colours as the given language.
func codeBlockOf(language, text string) string {
	text = strings.Trim(quotable(text), "\n")
	delimiter := fence(text, 3)
	return delimiter + language + "\n" + text + "\n" + delimiter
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

// shortCommit returns an abbreviated commit as a code span that is safe in a table cell. It replaces
// pipes, because the commit can come from an annotation that anyone in the project may edit.
func shortCommit(commit string) string {
	return codeSpan(strings.ReplaceAll(commit[:min(7, len(commit))], "|", "?"))
}

// joinWords joins items as prose does: "a", "a or b", "a, b or c".
func joinWords(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}
