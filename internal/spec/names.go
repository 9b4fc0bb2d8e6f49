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

// ServiceName returns the nth candidate for a service's name, counting from 0.
// The first is the preferred name if Cloud Run allows that. Every other is a
// legal stem of it with a short hash of stable ids, so that a lost ledger
// arrives at the same names.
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
	if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
		return r
	}
	return '-'
}

// AccountEmail returns the nth candidate for a preview's own service account.
func (p Place) AccountEmail(owner Owner, n int) string { return p.RoleEmail(owner.Mark(""), n) }

// RoleEmail is AccountEmail for an account that has another role in a preview.
func (p Place) RoleEmail(marks Marks, n int) string {
	// A domain-scoped project, example.com:shop, has accounts @shop.example.com.
	project := p.Project
	if domain, id, scoped := strings.Cut(project, ":"); scoped {
		project = id + "." + domain
	}
	return "preview-" + strconv.Itoa(marks.Number) + "-" + marks.digest(marks.Service, n, 10) + "@" + project + ".iam.gserviceaccount.com"
}

// IAPAgent is the member as which Identity-Aware Proxy calls a service.
func (p Place) IAPAgent() string {
	return "serviceAccount:service-" + p.Number + "@gcp-sa-iap.iam.gserviceaccount.com"
}
