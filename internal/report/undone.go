package report

import (
	"regexp"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
)

// undoneParagraph says which changes by hand were put back since the last push.
func undoneParagraph(p *ledger.Preview) string {
	var sentences []string
	for i := range p.Services {
		service := &p.Services[i]
		undone, name := service.Undone, "**"+label(service)+"**"
		if undone.Commit != p.Attempt.Commit {
			continue
		}
		if len(undone.Settings) > 0 {
			settings := list(codes(undone.Settings), "and")
			sentences = append(sentences, "Someone changed "+settings+" of "+name+" by hand, and Previewbot undid that. ")
		}
		if undone.Deleted {
			sentences = append(sentences, "Someone deleted "+name+" by hand, and Previewbot created it again. ")
		}
	}
	if len(sentences) == 0 || p.Verdict.Reason.Removes() {
		return ""
	}
	return "↩️ " + strings.Join(sentences, "") + "To change a service, edit " + code(p.Options.Path) +
		". To remove the preview, comment `/preview stop`."
}

var postedUndone = regexp.MustCompile(`\n\n↩️ Someone .*`)

// WithoutForgottenUndone returns a comment's body less the paragraph on changes by
// hand, if the record knows of none. A lost ledger forgets them, which is not worth an edit.
func WithoutForgottenUndone(body string, p *ledger.Preview) string {
	if undoneParagraph(p) != "" {
		return body
	}
	return postedUndone.ReplaceAllString(body, "")
}
