package webhook

import (
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

const (
	trigger = "/preview"
	// maxCommentBytes is how far into a comment a command is looked for.
	maxCommentBytes = 16 << 10
	// maxArgumentBytes holds a full commit id, of either length.
	maxArgumentBytes = 64
)

var enclosingTag = regexp.MustCompile(`(?i)<(/?)(?:blockquote|code|details)[\s>]`)

// parseCommand returns the first command in a comment. A command begins a line
// of an ordinary paragraph, so one that is quoted, listed, hidden or shown as
// code is only talk about a command.
func parseCommand(comment string) (verb ledger.Verb, argument string, found bool) {
	source := []byte(comment[:min(len(comment), maxCommentBytes)])
	if !strings.Contains(strings.ToLower(string(source)), trigger) {
		return "", "", false
	}
	enclosed := 0
	for block := goldmark.DefaultParser().Parse(text.NewReader(source)).FirstChild(); block != nil; block = block.NextSibling() {
		if block.Kind() == ast.KindHTMLBlock {
			enclosed = max(0, enclosed+opened(block.Lines().Value(source)))
		}
		if block.Kind() != ast.KindParagraph || enclosed > 0 {
			continue
		}
		startsLine := true
		for inline := block.FirstChild(); inline != nil; inline = inline.NextSibling() {
			if inline.Kind() == ast.KindRawHTML {
				break // It may open a <code> or a <blockquote>.
			}
			plain, isPlain := inline.(*ast.Text)
			if isPlain && startsLine {
				line, _, _ := strings.Cut(string(source[plain.Segment.Start:]), "\n")
				if words := strings.Fields(strings.ToLower(line)); len(words) > 0 && words[0] == trigger {
					verb, argument = meaning(words[1:])
					return verb, argument, true
				}
			}
			startsLine = isPlain && (plain.SoftLineBreak() || plain.HardLineBreak())
		}
	}
	return "", "", false
}

// opened returns how many more enclosing elements some HTML opens than it closes.
// Markdown ends an HTML block at a blank line, but such an element goes on.
func opened(html []byte) (n int) {
	for _, tag := range enclosingTag.FindAllSubmatch(html, -1) {
		n += 1 - 2*len(tag[1])
	}
	return n
}

func meaning(words []string) (ledger.Verb, string) {
	word := func(i int) string {
		if i >= len(words) {
			return ""
		}
		return report.Cut(report.Mask(strings.Trim(words[i], "`.,!")), maxArgumentBytes)
	}
	switch verb := ledger.Verb(word(0)); verb {
	case "":
		return ledger.VerbHelp, ""
	case ledger.VerbApprove:
		return verb, word(1)
	case ledger.VerbDeploy, ledger.VerbRedeploy, ledger.VerbStop, ledger.VerbExtend, ledger.VerbShare, ledger.VerbUnshare, ledger.VerbHelp:
		return verb, ""
	default:
		return ledger.VerbUnknown, string(verb)
	}
}
