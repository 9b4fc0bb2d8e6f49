package report

import (
	"regexp"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
)

// undoneParagraph says which manual changes the bot has reverted since the last push.
func undoneParagraph(p *ledger.Preview) string {
	var sentences []string
	for i := range p.Services {
		service := &p.Services[i]
		undone, name := service.Undone, "**"+displayName(service)+"**"
		if undone.Commit != p.Attempt.Commit {
			continue
		}
		if len(undone.Settings) > 0 {
			settings := joinWords(codeSpans(undone.Settings), "and")
			sentences = append(sentences, "Someone changed "+settings+" of "+name+" by hand, and Previewbot undid that. ")
		}
		if undone.Deleted {
			sentences = append(sentences, "Someone deleted "+name+" by hand, and Previewbot created it again. ")
		}
	}
	if len(sentences) == 0 || p.Verdict.Reason.Removes() {
		return ""
	}
	return "↩️ " + strings.Join(sentences, "") + "To change a service, edit " + codeSpan(p.Options.Path) +
		". To remove the preview, comment `/preview stop`."
}

var postedUndone = regexp.MustCompile(`\n\n↩️ Someone .*`)

// WithoutForgottenUndone removes the paragraph about reverted manual changes from a comment's body, if
// the record has no such changes. A rebuilt ledger does not know about them, and that difference alone
// should not cause an edit of the comment.
func WithoutForgottenUndone(body string, p *ledger.Preview) string {
	if undoneParagraph(p) != "" {
		return body
	}
	return postedUndone.ReplaceAllString(body, "")
}
