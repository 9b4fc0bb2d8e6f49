package command

import (
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
)

var (
	enclosingTag = regexp.MustCompile(`(?i)<(/?)(?:blockquote|code|details)[\s>]`)
	// quotation matches a quoted line and the lines up to the next blank one,
	// which a mail program may have wrapped without repeating the mark.
	quotation = regexp.MustCompile(`(?m)^ {0,3}>.*(\n.*\S.*)*`)
	// underline makes a heading of the text above it, as a signature's "--" does.
	underline = regexp.MustCompile(`(?m)^ {0,3}(-+|=+)[ \t]*$`)
)

// withoutQuotations replaces each Markdown quotation with an empty one.
func withoutQuotations(comment string) string { return quotation.ReplaceAllString(comment, ">") }

type line struct {
	text string
	// first means that nothing is above the line.
	first bool
}

// paragraphLines returns the lines of ordinary paragraphs that start with plain
// text. A command that is listed, hidden or shown as code is only talk about one.
func paragraphLines(markdown string) (lines []line) {
	markdown = underline.ReplaceAllString(markdown, "***")
	source := []byte(markdown)
	document := goldmark.DefaultParser().Parse(text.NewReader(source))
	enclosed := 0
	for block := document.FirstChild(); block != nil; block = block.NextSibling() {
		if block.Kind() == ast.KindHTMLBlock {
			enclosed = max(0, enclosed+opened(block.Lines().Value(source)))
		}
		if block.Kind() != ast.KindParagraph || enclosed > 0 {
			continue
		}
		for _, start := range lineStarts(block) {
			content, _, _ := strings.Cut(markdown[start:], "\n")
			lines = append(lines, line{text: content, first: strings.TrimSpace(markdown[:start]) == ""})
		}
	}
	return lines
}

// lineStarts returns the offsets of a paragraph's lines that start with plain text.
func lineStarts(paragraph ast.Node) (starts []int) {
	startsLine := true
	for inline := paragraph.FirstChild(); inline != nil; inline = inline.NextSibling() {
		if inline.Kind() == ast.KindRawHTML {
			break // It may open a <code> or a <blockquote>.
		}
		plain, isPlain := inline.(*ast.Text)
		if isPlain && startsLine {
			starts = append(starts, plain.Segment.Start)
		}
		startsLine = isPlain && (plain.SoftLineBreak() || plain.HardLineBreak())
	}
	return starts
}

// opened returns how many more enclosing elements some HTML opens than it closes.
// Markdown ends an HTML block at a blank line, but such an element goes on.
func opened(html []byte) (n int) {
	for _, tag := range enclosingTag.FindAllSubmatch(html, -1) {
		n += 1 - 2*len(tag[1])
	}
	return n
}
