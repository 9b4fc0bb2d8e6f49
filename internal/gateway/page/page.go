// Package page writes the small pages of sign-in, for the bot and for gateways.
// None is indexed, cached, framed or named in a Referer header.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
)

// script submits a page's form. A browser never sends a URL's fragment to a server. So the script copies the fragment
// into the form's field if there is one, and otherwise keeps it as part of the link.
const script = `const f = document.forms[0];
if (f.fragment) {
  f.fragment.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
} else {
  f.action += location.hash;
}
f.submit();`

// FieldFragment is a form's field that is filled with the address's fragment.
const FieldFragment = "fragment"

//go:embed page.html
var source string

var layout = template.Must(
	template.New("").Funcs(template.FuncMap{"script": func() template.JS { return script }}).Parse(source),
)

// Page is a message for a visitor. All its text is escaped.
type Page struct {
	Status      int
	Title, Text string
	// Copy is shown in a box, to be copied.
	Copy string
	// Pull and Retry are links to the pull request and to another try. Pull names
	// the repository, so set it only for a visitor who is known to have read access.
	Pull, Retry string
	// Refresh reloads the page every ten seconds.
	Refresh bool
	Form    *Form
}

// Form is posted when its button is pressed or, if Automatic, at once.
type Form struct {
	Action, Button string
	Fields         map[string]string
	Automatic      bool
}

// Write sends the page.
func (p Page) Write(w http.ResponseWriter) {
	sum := sha256.Sum256([]byte(script))
	guard(w.Header())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	policy := "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'unsafe-inline'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	w.Header().Set("Content-Security-Policy", policy)
	if p.Refresh {
		w.Header().Set("Refresh", "10")
	}
	w.WriteHeader(p.Status)
	_ = layout.Execute(w, p) // The visitor may have left.
}

// Redirect sends the browser to an absolute address.
func Redirect(w http.ResponseWriter, address string) {
	guard(w.Header())
	w.Header().Set("Location", address)
	w.WriteHeader(http.StatusSeeOther)
}

// NoIndex keeps a response out of search engines.
func NoIndex(h http.Header) { h.Set("X-Robots-Tag", "noindex, nofollow") }

func guard(h http.Header) {
	NoIndex(h)
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
}
