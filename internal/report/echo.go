package report

import (
	"regexp"
	"strings"
)

// An echo is a copy of the bot's comment inside another person's comment. A mail program appends such
// a copy to a reply. It may remove the markup and wrap the lines differently.

const (
	headlinePattern = `(Preview\s+(ready|failed|removed|stopped|expired)|No\s+preview|Waiting\s+(for|in\s+line)|` +
		`(Building|Deploying|Removing)\s+the\s+preview|Running\s+the\s+\S+\s+hook)`
	// openingPattern matches the top of the bot's comment, or the line that a mail program puts above it.
	openingPattern = `<!--\s+previewbot\s|[✅❌🔄⏭🧹⏳]\x{FE0F}?\s*` + headlinePattern +
		`|\[bot\].*\swrote\b|notifications@github\.com`
	footerPattern = `/preview\s+help\W+for\s+commands`
)

var (
	// echoSign matches text that only the bot writes: the opening, the footer, a reply, the header of the
	// help table, or the words that come before a suggested command.
	echoSign = regexp.MustCompile(strings.Join([]string{
		openingPattern, footerPattern, `💬\s+To\s`, `\bTo\s+\S+:\W+/preview`, `Command\W+What\s+it\s+does`,
		`\b(or|[Tt]hen|they|head,)\s+comment\W+(text\s+)?/preview`, `start\s+a\s+comment\s+with\s+this\s+line`,
	}, "|"))
	// echoStart is less strict than echoSign. It is used only on a comment that matches echoSign.
	echoStart = regexp.MustCompile(openingPattern + `|\[bot\]|(?m:^)[#\s]*` + headlinePattern)
	echoEnd   = regexp.MustCompile(`(?s)^.*` + footerPattern)
)

// SplitAtEcho separates a commenter's own text from a copy of the bot's comment. own is the text above
// the copy. doubtful is the text that may or may not belong to the copy. Text that certainly belongs
// to the copy is in neither result.
func SplitAtEcho(comment string) (own, doubtful string) {
	if !echoSign.MatchString(comment) {
		return comment, ""
	}
	start := echoStart.FindStringIndex(comment)
	if start == nil {
		// Only part of the bot's comment was copied. The copy could start on any line except the first.
		own, doubtful, _ = strings.Cut(strings.TrimLeft(comment, "\n"), "\n")
		return own, doubtful
	}
	lineStart := strings.LastIndex(comment[:start[0]], "\n") + 1
	own, doubtful = comment[:lineStart], comment[lineStart:]
	return own, doubtful[len(echoEnd.FindString(doubtful)):]
}
