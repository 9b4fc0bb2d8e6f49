package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// table returns a row for each service. Its cells hold only validated names and links, never an
// author's free text.
func table(p *ledger.Preview) string {
	var rows strings.Builder
	for i := range p.Services {
		service := &p.Services[i]
		if !needsRow(p, service) {
			continue
		}
		status, noLink := statusCell(p, service)
		link := cmp.Or(linkCell(p, service), noLink)
		rows.WriteString("\n| **" + displayName(service) + "** | " + status + " | " + link + " |")
	}
	if rows.Len() == 0 {
		return ""
	}
	return "| Service | Status | Preview |\n| :-- | :-- | :-- |" + rows.String()
}

func needsRow(p *ledger.Preview, service *ledger.Service) bool {
	if service.Name == spec.GatewayRole {
		return gatewayNeedsRow(p, service)
	}
	return p.Verdict.Reason == ledger.Deploy || service.Revision != ""
}

// gatewayNeedsRow reports whether the table shows the gateway. The other rows' links go through the
// gateway, so it is shown only until it is ready. It is also hidden if the preview failed and no
// service is serving, because its row would then say "Deploying" for ever.
func gatewayNeedsRow(p *ledger.Preview, gateway *ledger.Service) bool {
	if !isCurrent(p, gateway) || gateway.State == ledger.Ready {
		return false
	}
	serves := func(s ledger.Service) bool { return s.Name != spec.GatewayRole && s.Revision != "" }
	nothingToServe := p.State == ledger.Failed && !p.Delay.Lasting && !slices.ContainsFunc(p.Services, serves)
	return gateway.State != ledger.Deploying || !nothingToServe
}

// statusCell returns a service's status, and the text to show if the service has no link.
func statusCell(p *ledger.Preview, service *ledger.Service) (status, noLink string) {
	const nothingServing, notYet = "Nothing is serving", "Not yet"
	if p.Verdict.Reason != ledger.Deploy {
		return "⏸️ Left as it was", nothingServing
	}
	atCommit := " at " + shortCommit(p.Attempt.Commit)
	started := isCurrent(p, service)
	deploying := service.State == ledger.Deploying
	uploading := service.State == ledger.Building && awaitsUpload(service)
	canBeDelayed := !started || deploying || uploading
	switch {
	case started && deploying && blockedByHooks(p):
		return "⏸️ Held back" + atCommit, nothingServing
	case p.Delay.Lasting && canBeDelayed:
		return icon(ledger.Waiting) + " Held up" + atCommit, notYet
	case !started:
		return icon(ledger.Deploying) + " Deploying" + atCommit, nothingServing
	}
	state := string(service.State)
	status = icon(service.State) + " " + strings.ToUpper(state[:1]) + state[1:] + atCommit
	if service.State == ledger.Failed {
		return status, nothingServing
	}
	return status, notYet
}

// linkCell returns a service's link, or the reason why a running service has none. It returns "" if
// the service has neither a link nor a revision.
func linkCell(p *ledger.Preview, service *ledger.Service) string {
	url := p.Link(service)
	switch {
	case service.Name == spec.GatewayRole:
		return "Links go through it"
	case url == "" && service.Revision == "":
		return ""
	case url == "" && service.Guard.NoRoom:
		return "Private, with no sign-in"
	case url == "" && service.Route == "":
		return "Private, and not in `routes`"
	case url == "" && p.Service(spec.GatewayRole) != nil:
		return "Once the gateway is ready"
	case url == "":
		return "Once sign-in is in place"
	case isCurrent(p, service) && service.State == ledger.Ready:
		return "**[Visit preview](" + url + ")**"
	case service.Serving == "" || service.Serving == p.Attempt.Commit:
		return "[The link](" + url + ") still serves the last working revision"
	default:
		return "[The link](" + url + ") still serves " + shortCommit(service.Serving)
	}
}
