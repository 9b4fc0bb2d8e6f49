// Package report turns a record into the text that a pull request shows. It is
// pure: the same record gives the same text at any time, which is what lets an
// unchanged preview cause no write. Whatever an author or a container wrote
// stays text.
package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// MaxBytes keeps a comment, and a check's summary, within GitHub's limits.
const MaxBytes = 65000

const markerFormat = "<!-- previewbot state=%s sha=%s -->"

// Posted is a comment as GitHub has it.
type Posted struct {
	ID   int64
	Body string
}

// Marker reads a comment's first marker. An edit may have put text above it.
func Marker(body string) (state ledger.State, commit string, ok bool) {
	start := max(0, strings.Index(body, "<!-- previewbot "))
	_, err := fmt.Sscanf(body[start:], markerFormat, &state, &commit)
	return state, commit, err == nil
}

// Comment returns the body of a pull request's comment.
func Comment(p *ledger.Preview) string {
	ending := reply(p) + footer(p)
	page := page{reserved: len(ending)}
	page.add(fmt.Sprintf(markerFormat, p.State, p.Attempt.Commit) + "\n### " + icon(p.State) + " " + Headline(p))
	page.story(p)
	page.add(undoneParagraph(p))
	page.add(timingParagraph(p))
	page.write(reply(p))
	page.write(footer(p))
	return page.String()
}

// page is Markdown, a paragraph at a time.
type page struct {
	strings.Builder
	// brief leaves logs out, so that their arrival is one edit and not two.
	brief bool
	// reserved is the room kept for an ending, and full means that the rest is used.
	reserved int
	full     bool
}

// add leaves out whatever does not fit, by whole paragraphs: a cut inside a code
// span would turn the rest of it into markup.
func (b *page) add(paragraph string) {
	const (
		leftOut = "*The rest is left out, to stay within GitHub's size limit.*"
		// breaks are those before this paragraph, the notice and a two-part ending.
		breaks = 4 * len("\n\n")
	)
	switch {
	case b.full || paragraph == "":
	case b.Len()+len(paragraph)+len(leftOut)+breaks+b.reserved > MaxBytes:
		b.full = true
		b.write(leftOut)
	default:
		b.write(paragraph)
	}
}

func (b *page) write(paragraph string) {
	if paragraph == "" {
		return
	}
	if b.Len() > 0 {
		b.WriteString("\n\n")
	}
	b.WriteString(paragraph)
}

// story is what the comment and the check share, most urgent first.
func (b *page) story(p *ledger.Preview) {
	b.add(explainVerdict(p))
	b.add(explainDelay(p))
	b.explainLeftovers(p)
	if p.Verdict.Reason.Removes() {
		return
	}
	b.add(table(p))
	b.explainHooks(p)
	for i := range p.Services {
		if service := &p.Services[i]; current(p, service) {
			b.diagnose(p, service)
			b.add(explainImage(p, service))
		}
	}
	b.add(explainBuilds(p))
	b.add(notes(p))
}

// label returns a service's name as people know it.
func label(service *ledger.Service) string {
	if service.Name == spec.GatewayRole {
		return "Previewbot's gateway"
	}
	return service.Name
}

// current reports whether a service's state is about the head.
func current(p *ledger.Preview, service *ledger.Service) bool {
	return p.Verdict.Reason == ledger.Deploy && service.Attempt == p.Attempt.Seq
}

func icon(state ledger.State) string {
	switch state {
	case ledger.Ready:
		return "✅"
	case ledger.Failed:
		return "❌"
	case ledger.Deploying, ledger.Building:
		return "🔄"
	case ledger.Skipped:
		return "⏭️"
	case ledger.Removed:
		return "🧹"
	default:
		return "⏳"
	}
}

// Headline says in one line of plain text what became of the head.
func Headline(p *ledger.Preview) string {
	if p.Verdict.Reason != ledger.Deploy {
		return verdictHeadline(p)
	}
	if failure := p.HookFailure(); failure != nil && p.State == ledger.Failed {
		return "Preview failed: the " + string(failure.Hook) + " hook " + hookDiagnosis(p, failure).what
	}
	for i := range p.Services {
		service := &p.Services[i]
		switch {
		case !current(p, service) || service.State != p.State:
		case service.Failure != nil:
			return "Preview failed: " + label(service) + " " + diagnosisOf(service).what
		case service.State == ledger.Waiting && service.Image.Unchanged():
			return "Waiting for a new image"
		case service.State == ledger.Waiting:
			return "Waiting for the image"
		case service.State == ledger.Queued:
			return "Waiting for a build machine"
		}
	}
	switch p.State {
	case ledger.Ready:
		return "Preview ready"
	case ledger.Failed:
		return "Preview failed: Google Cloud refuses Previewbot"
	case ledger.Waiting, ledger.Queued:
		if p.Delay.Cause == fault.GitHubDown {
			return "Waiting for GitHub"
		}
		return "Waiting for Google Cloud"
	case ledger.Building:
		return "Building the preview"
	default:
		if p.Hooks.Running != "" {
			return "Running the " + string(p.Hooks.Running) + " hook"
		}
		return "Deploying the preview"
	}
}

// table has a row for each service. Its cells hold only names and links that
// were validated, never an author's free text.
func table(p *ledger.Preview) string {
	var rows strings.Builder
	for i := range p.Services {
		service := &p.Services[i]
		if service.Name == spec.GatewayRole && !gatewayIsNews(p, service) {
			continue
		}
		unsent := service.State == ledger.Building && service.Build.SourceGeneration == 0
		status, link := "⏸️ Left as it was", "Nothing is serving"
		switch {
		case current(p, service) && service.State == ledger.Deploying && heldBack(p):
			status = "⏸️ Held back at " + short(p.Attempt.Commit)
		case p.Verdict.Reason == ledger.Deploy && p.Delay.Lasting && (!current(p, service) || service.State == ledger.Deploying || unsent):
			status, link = icon(ledger.Waiting)+" Held up at "+short(p.Attempt.Commit), "Not yet"
		case current(p, service):
			status = icon(service.State) + " " + strings.ToUpper(string(service.State[:1])) + string(service.State[1:]) + " at " + short(p.Attempt.Commit)
			if service.State != ledger.Failed {
				link = "Not yet"
			}
		case p.Verdict.Reason == ledger.Deploy:
			status = icon(ledger.Deploying) + " Deploying at " + short(p.Attempt.Commit)
		case service.Revision == "":
			continue
		}
		switch url := p.Link(service); {
		case service.Name == spec.GatewayRole:
			link = "Links go through it"
		case url == "" && service.Revision != "" && service.Route == "":
			link = "Private, and not in `routes`"
		case url == "" && service.Revision != "":
			link = "Once the gateway is ready"
		case url != "":
			link = "[The link](" + url + ")"
			switch {
			case current(p, service) && service.State == ledger.Ready:
				link = "**[Visit preview](" + url + ")**"
			case service.Serving == "" || service.Serving == p.Attempt.Commit:
				link += " still serves the last working revision"
			default:
				link += " still serves " + short(service.Serving)
			}
		}
		rows.WriteString("\n| **" + label(service) + "** | " + status + " | " + link + " |")
	}
	if rows.Len() == 0 {
		return ""
	}
	return "| Service | Status | Preview |\n| :-- | :-- | :-- |" + rows.String()
}

// gatewayIsNews reports whether the gateway needs a row. It is how the other
// rows' links work, and is news only until they do. Behind services that have
// failed with nothing to serve, it would be "deploying" for ever.
func gatewayIsNews(p *ledger.Preview, gateway *ledger.Service) bool {
	serves := func(s ledger.Service) bool { return s.Name != spec.GatewayRole && s.Revision != "" }
	idle := gateway.State == ledger.Deploying && p.State == ledger.Failed && !p.Delay.Lasting && !slices.ContainsFunc(p.Services, serves)
	return current(p, gateway) && gateway.State != ledger.Ready && !idle
}

func footer(p *ledger.Preview) string {
	if p.Verdict.Reason.Final() {
		return ""
	}
	text := "Comment `/preview help` for commands."
	if p.Owns() && !p.Verdict.Reason.Removes() || p.Verdict.Reason == ledger.AtCap {
		text = "Expires on " + expiry(p) + ", unless there is a push or a `/preview extend` first. " + text
	}
	return "<sub>" + text + "</sub>"
}
