package github

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Site is the address of GitHub's web pages, with no trailing slash.
type Site string

// SiteOf returns the web pages that belong to an API.
func SiteOf(apiURL string) (Site, error) {
	api, err := url.Parse(strings.TrimRight(strings.TrimSpace(apiURL), "/"))
	isWeb := err == nil && (api.Scheme == "https" || api.Scheme == "http")
	if !isWeb || api.Host == "" || api.User != nil {
		return "", errors.New(
			"must be an address such as https://api.github.com, https://HOST/api/v3 or https://api.SUBDOMAIN.ghe.com",
		)
	}
	host := strings.ToLower(api.Host)
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") && !strings.HasPrefix(host, "api.") {
		return "", errors.New("is the web address; the API is at https://api." + host)
	}
	// Enterprise Server has its API under a path, on a host that may have any name.
	if api.Path == "" {
		host = strings.TrimPrefix(host, "api.")
	}
	return Site(api.Scheme + "://" + host), nil
}

// Apps is the list of an organisation's Apps, or of the visitor's own.
func (s Site) Apps(org string) string {
	if org == "" {
		return string(s) + "/settings/apps"
	}
	return string(s) + "/organizations/" + url.PathEscape(org) + "/settings/apps"
}

// Settings is an App's settings page.
func (s Site) Settings(app App) string {
	org := ""
	if app.Owner.Type == "Organization" {
		org = app.Owner.Login
	}
	return s.Apps(org) + "/" + url.PathEscape(app.Slug)
}

// On Enterprise Server and with data residency, only members of the enterprise can read a "public" repository. The
// previews of such a repository must be closed to outsiders too.

// isEnterpriseAddress reports whether an API's address belongs to Enterprise Server or to GitHub with data residency.
func isEnterpriseAddress(api *url.URL) bool {
	residency := strings.HasSuffix(strings.ToLower(api.Hostname()), ".ghe.com")
	return residency || strings.HasSuffix(strings.TrimRight(api.Path, "/"), "/api/v3")
}

// isEnterpriseReply recognises an Enterprise Server by its reply, whatever its address is.
func isEnterpriseReply(api *url.URL, header http.Header) bool {
	return header.Get("X-GitHub-Enterprise-Version") != "" && !strings.EqualFold(api.Hostname(), "api.github.com")
}
