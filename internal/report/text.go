package report

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text from outside reaches Markdown only through code or block, where GitHub
// renders no markup, link or mention.

var (
	terminalEscape = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))`)
	backticks      = regexp.MustCompile("`+")
)

// printable drops colour codes, and the control and direction characters that
// could hide or reorder text.
func printable(text string) string {
	if strings.Contains(text, "\x1b") {
		text = terminalEscape.ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, text)
}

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
	text = strings.Join(strings.Fields(printable(Cut(text, 500))), " ")
	delimiter := fence(text, 1)
	if len(delimiter) > 1 || text == "" {
		text = " " + text + " "
	}
	return delimiter + text + delimiter
}

// block returns text as a fenced code block.
func block(text string) string {
	text = strings.Trim(printable(text), "\n")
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

func short(commit string) string { return code(commit[:min(7, len(commit))]) }

// list joins items as prose does: "a", "a or b", "a, b or c".
func list(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + conjunction + " " + items[len(items)-1]
}
