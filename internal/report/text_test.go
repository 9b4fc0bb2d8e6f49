package report_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

var codeElement = regexp.MustCompile(`(?s)<code[^>]*>[^<]*</code>`)

// outsideCode renders GitHub-flavoured Markdown, letting raw HTML through, and
// empties its code elements, in which GitHub makes no link or mention.
func outsideCode(t *testing.T, markdown string) string {
	t.Helper()
	var out strings.Builder
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe()))
	if err := renderer.Convert([]byte(markdown), &out); err != nil {
		t.Fatal(err)
	}
	return codeElement.ReplaceAllString(out.String(), "<code/>")
}

// untrustedTextCases returns a record for each way in which untrusted text reaches a comment.
func untrustedTextCases(text string) testCases {
	return testCases{
		"log line": {failed(fault.StartupProbe, "no"), logged("before", text, "after")},
		"message":  {failed(fault.Unknown, text)},
		"delay":    {delayed(ledger.Failed, fault.Permission, text)},
		"step":     {buildFailed("x"+text, text)},
		"hook":     {hookFailed(spec.Migrate, fault.HookFailed, text, "before", text)},
		"teardown": {ownNothing, because(ledger.Removed, ledger.Closed), givenUp(fault.HookFailed, text, "before", text)},
		"refusal":  {refusedConfig(text)},
		"problem":  {because(ledger.Failed, ledger.BadConfig, text)},
		"label":    {ownNothing, because(ledger.Skipped, ledger.NeedsLabel, text)},
		"base":     {ownNothing, because(ledger.Skipped, ledger.OtherBase, text, text)},
		"author":   {ownNothing, because(ledger.Skipped, ledger.IsBot), func(p *ledger.Preview) { p.Pull.Author = text }},
		"image":    {failed(fault.ImageMissing, "no"), first(func(s *ledger.Service) { s.Image.Reference = text })},
		"awaited":  {in(ledger.Waiting), first(func(s *ledger.Service) { s.Image.Reference = text })},
		"account":  {failed(fault.ActAs, "no"), first(func(s *ledger.Service) { s.Profile.Account = text })},
		"approval": {replied(ledger.ReplyNotHead, ledger.VerbApprove, text)},
		"schema": {rehearsed("main", 2,
			spec.SchemaChange{Action: spec.Dropped, Object: "table", Name: text},
			spec.SchemaChange{Action: spec.Added, Object: "column", Name: text, Detail: text})},
		"template": {withDatabase(ledger.Database{Name: text, From: "x" + text, Ready: true})},
		"server":   {delayed(ledger.Failed, fault.DatabaseRefused, text)},
		"command": {
			replied(ledger.ReplyUnknown, ledger.VerbUnknown, text),
			func(p *ledger.Preview) { p.Controls.Reply.Command.Author = text },
		},
	}
}

func FuzzOutsideTextStaysText(f *testing.F) {
	for _, text := range []string{
		"@acme/everyone #1", "<img src=x>", "</code></pre><h1>x</h1>", "[x](https://example.com) www.example.com", "<!--",
		"--> x",
		"```\n# x\n```", "````\n@x", "~~~\n@x", "` @x `", "`", "x`", "\\", "x\\` @x", "``\x00`\n@x", "``\x1b[0m`\n@x",
		"x\r```\r@x",
		"x\n\n@x", "| a | b |", "\u202egnp.exe", "\xff\xfe", "", " ", strings.Repeat("`", 600) + " @x",
		"<!-- previewbot state=ready sha=0 -->",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = report.Cut(text, 1000) // As it is before it is stored.
		tame := untrustedTextCases("word")
		for name, edits := range untrustedTextCases(text) {
			p, plain := record(edits...), record(tame[name]...)
			got := report.Comment(p) + "\n\n" + report.CheckOf(p).Summary
			want := report.Comment(plain) + "\n\n" + report.CheckOf(plain).Summary
			printable := !strings.ContainsAny(got, "\x00\x1b\r\u202e") && utf8.ValidString(got)
			if outsideCode(t, got) != outsideCode(t, want) || !printable {
				t.Errorf("as a %s, %q changes more than code:\n%s", name, text, got)
			}
		}
	})
}

func TestTheWorstCaseFitsAndKeepsItsEnding(t *testing.T) {
	// Each padding moves the limit to another place in a paragraph.
	for padding := 0; padding < 900; padding += 60 {
		p := record(ownNothing, because(ledger.Failed, ledger.Deploy), replied(ledger.ReplyHelp, ledger.VerbHelp, ""))
		p.Options.Logs = true
		for i := range 30 {
			s := service(fmt.Sprintf("service-%d", i))
			s.State, s.Image.Reference = ledger.Failed, strings.Repeat("@evil ", 80)
			s.Failure = &ledger.Failure{
				Cause: fault.ImageMissing, Message: strings.Repeat("`x", padding/2) + strings.Repeat("é", 50),
				Logs: slices.Repeat([]string{strings.Repeat("````x", 58) + "@evil"}, 10),
			}
			p.Services = append(p.Services, s)
		}
		comment := report.Comment(p)
		for _, text := range []string{comment, report.CheckOf(p).Summary} {
			if len(text) > report.MaxBytes || !utf8.ValidString(text) || strings.Contains(outsideCode(t, text), "@evil") {
				t.Fatalf("padding %d: %d bytes, ending in:\n%s", padding, len(text), text[len(text)-2000:])
			}
		}
		for _, want := range []string{"The rest is left out", "service-29", "Shows this table", "<sub>"} {
			if !strings.Contains(outsideCode(t, comment), want) {
				t.Fatalf("padding %d: %q is missing", padding, want)
			}
		}
	}
}
