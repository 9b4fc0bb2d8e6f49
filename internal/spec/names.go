package spec

import (
	"strconv"
	"strings"
)

const (
	maxServiceName = 49
	maxHostLabel   = 63
)

// Place is where Cloud Run services live.
type Place struct {
	Project string
	// Number is the project's number.
	Number string
	Region string
}

// URL returns the address that Cloud Run gives a service, which is known
// before the service exists.
func (p Place) URL(name string) string {
	return "https://" + name + "-" + p.Number + "." + p.Region + ".run.app"
}

// ServiceName returns the nth candidate for a service's name, counting from 0. The first candidate is
// the preferred name, if Cloud Run allows that name. Every other candidate is a valid prefix of the
// preferred name plus a short hash. The hash depends only on stable ids, so the bot finds the same
// names again if the ledger is lost.
func (p Place) ServiceName(preferred string, marks Marks, n int) (name string, hashed bool) {
	limit := min(maxServiceName, maxHostLabel-1-len(p.Number))
	stem := strings.Trim(strings.Map(nameRune, strings.ToLower(preferred)), "-")
	if stem == "" || stem[0] < 'a' {
		stem = "p" + stem
	}
	if n == 0 && len(stem) <= limit {
		return stem, false
	}
	suffix := "-" + marks.digest(marks.Service, n, 6)
	return strings.TrimRight(stem[:min(len(stem), limit-len(suffix))], "-") + suffix, true
}

func nameRune(r rune) rune {
	isLetter := r >= 'a' && r <= 'z'
	isDigit := r >= '0' && r <= '9'
	if isLetter || isDigit {
		return r
	}
	return '-'
}

// AccountEmail returns the nth candidate for a preview's own service account.
func (p Place) AccountEmail(owner Owner, n int) string { return p.RoleEmail(owner.Mark(""), n) }

// RoleEmail is like AccountEmail, for the account of the role in marks.Service, such as the gateway.
func (p Place) RoleEmail(marks Marks, n int) string {
	// A domain-scoped project, example.com:shop, has accounts @shop.example.com.
	project := p.Project
	if domain, id, scoped := strings.Cut(project, ":"); scoped {
		project = id + "." + domain
	}
	id := "preview-" + strconv.Itoa(marks.Number) + "-" + marks.digest(marks.Service, n, 10)
	return id + "@" + project + ".iam.gserviceaccount.com"
}

// IAPAgent returns the IAM member that Identity-Aware Proxy uses to call a service.
func (p Place) IAPAgent() string {
	return "serviceAccount:service-" + p.Number + "@gcp-sa-iap.iam.gserviceaccount.com"
}
