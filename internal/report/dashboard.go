package report

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/internal/terminal"
)

// This file holds the text that the dashboard shares with the comment.

// Story returns the part of the comment between the headline and the footer, as Markdown. It also
// accepts a record that was stored in the middle of a pass, when a service may have no state yet.
func Story(p ledger.Preview) string {
	p.Services = slices.Clone(p.Services)
	for i := range p.Services {
		p.Services[i].State = cmp.Or(p.Services[i].State, ledger.Deploying)
	}
	var page page
	page.addDetails(&p)
	return page.String()
}

// Line returns an author's text on one line. It removes the characters that could hide or reorder the
// text around it.
func Line(text string) string {
	return strings.Join(strings.Fields(terminal.Plain(Cut(text, 500))), " ")
}

// cloudSQLInstance matches PROJECT:REGION:INSTANCE, and no HOST:PORT.
var cloudSQLInstance = regexp.MustCompile(`^([a-z0-9][a-z0-9.:-]*):[a-z0-9-]+:([a-z0-9-]+)$`)

// ConsoleURL returns the page of Google's console that shows a resource, or ""
// if there is none.
func ConsoleURL(r ledger.Resource) string {
	var path string
	container, item, _ := strings.Cut(r.Name, "/")
	switch r.Kind {
	case ledger.KindService, ledger.KindInvokers, ledger.KindIAPViewers:
		path = servicePage(r.Ref)
	case ledger.KindJob:
		path = jobPage(r.Ref)
	case ledger.KindAccount:
		path = "iam-admin/serviceaccounts/details/" + url.PathEscape(r.Name)
	case ledger.KindSecret, ledger.KindSecretReaders:
		// The link to one of the preview's own secrets leads to the list, so that the link holds no name.
		if path = secretManagerPage; !spec.IsOwnSecret(r.Name) {
			path += "/secret/" + url.PathEscape(r.Name) + "/permissions"
		}
	case ledger.KindDatabase:
		instance := cloudSQLInstance.FindStringSubmatch(r.Project)
		if instance == nil {
			return ""
		}
		return consoleLink("sql/instances/"+instance[2]+"/databases", instance[1])
	case ledger.KindBuild:
		// Link to the list of builds, because the resource's name is a tag and not Cloud Build's id.
		path = "cloud-build/builds;region=" + r.Region
	case ledger.KindSource:
		path = "storage/browser/_details/" + r.Name
	case ledger.KindImage:
		path = "artifacts/docker/" + r.Project + "/" + r.Region + "/" + container + "/" + url.PathEscape(item)
	default:
		return ""
	}
	return consoleLink(path, r.Project)
}
