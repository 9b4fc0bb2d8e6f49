package report

import (
	"regexp"
	"strings"
)

// An echo is a copy of our comment inside someone else's. A mail program appends
// one to a reply, and may remove its markup and wrap its lines anew.

const (
	headlinePattern = `(Preview\s+(ready|failed|removed|stopped|expired)|No\s+preview|Waiting\s+(for|in\s+line)|` +
		`(Building|Deploying|Removing)\s+the\s+preview|Running\s+the\s+\S+\s+hook)`
	// openingPattern matches the top of our comment, or a mail's line above it.
	openingPattern = `<!--\s+previewbot\s|[✅❌🔄⏭🧹⏳]\x{FE0F}?\s*` + headlinePattern +
		`|\[bot\].*\swrote\b|notifications@github\.com`
	footerPattern = `/preview\s+help\W+for\s+commands`
)

var (
	// echoSign matches what people do not write themselves: an opening, the footer,
	// a reply, the help table's header, or the words that lead up to a command.
	echoSign = regexp.MustCompile(strings.Join([]string{
		openingPattern, footerPattern, `💬\s+To\s`, `\bTo\s+\S+:\W+/preview`, `Command\W+What\s+it\s+does`,
		`\b(or|[Tt]hen|they|head,)\s+comment\W+(text\s+)?/preview`, `start\s+a\s+comment\s+with\s+this\s+line`,
	}, "|"))
	// echoStart is looser, and is used only on a comment that has an echoSign.
	echoStart = regexp.MustCompile(openingPattern + `|\[bot\]|(?m:^)[#\s]*` + headlinePattern)
	echoEnd   = regexp.MustCompile(`(?s)^.*` + footerPattern)
)

// SplitAtEcho returns the text above any echo, which is the commenter's own, and
// the text that may or may not be part of the echo. It leaves out what surely is.
func SplitAtEcho(comment string) (own, doubtful string) {
	if !echoSign.MatchString(comment) {
		return comment, ""
	}
	start := echoStart.FindStringIndex(comment)
	if start == nil {
		// Only a part was copied, and it could start on any line but the first.
		own, doubtful, _ = strings.Cut(strings.TrimLeft(comment, "\n"), "\n")
		return own, doubtful
	}
	lineStart := strings.LastIndex(comment[:start[0]], "\n") + 1
	own, doubtful = comment[:lineStart], comment[lineStart:]
	return own, doubtful[len(echoEnd.FindString(doubtful)):]
}
