package signin

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/gateway/page"
)

// Every page of sign-in leads back to what the visitor asked for. The way back is always one of the bot's own pages,
// and never the preview's address. That address can hold the repository's name, and anyone can ask for any preview's
// page by its numbers.

const (
	// MaxLink is the longest path and query of a preview that sign-in keeps. In base64, it fills one cookie.
	MaxLink = 3000
	// maxStateLink is the longest way back that also travels through GitHub, in the OAuth state.
	maxStateLink = 500
	// stateLife is how long the page of a lapsed sign-in can lead back.
	stateLife = 30 * 24 * time.Hour
	// maxBackForm bounds a form with a way back. Each of two rounds of escaping can make a link longer.
	maxBackForm = 64 << 10
	// linkCookie is the start of a cookie's name, like loginCookie. The cookie holds the link into the preview.
	linkCookie = grant.CookiePrefix + "-link-"
)

// wayBack is the part of an OAuth state that outlives the sign-in's cookies. It is encrypted, so that GitHub does not
// learn the link.
type wayBack struct {
	Address string `json:"address"`
}

func (wayBack) purpose() string { return "back" }

// cutField returns an address without one field of its query, and that field's value.
func cutField(address url.URL, name string) (rest url.URL, value string) {
	query := address.Query()
	if value = query.Get(name); query.Has(name) {
		query.Del(name)
		address.RawQuery = query.Encode()
	}
	return address, value
}

// backTo returns the way back to one of the bot's pages. It leaves out the binding, which may be too old by then or
// belong to another browser.
func backTo(address url.URL) string {
	rest, _ := cutField(address, grant.FieldBinding)
	return rest.RequestURI()
}

// postedBack returns the way back that a form names. It returns the start page for anything but a path.
func postedBack(w http.ResponseWriter, r *http.Request) url.URL {
	r.Body = http.MaxBytesReader(w, r.Body, maxBackForm)
	address, err := url.ParseRequestURI(r.PostFormValue(page.FieldBack))
	if err != nil || address.Scheme != "" || !strings.HasPrefix(address.Path, "/") {
		return url.URL{Path: "/"}
	}
	return *address
}

// sealWayBack returns the second part of an OAuth state. If the address is long, only its path is kept.
func (s *Service) sealWayBack(address url.URL) (string, error) {
	back := wayBack{Address: "/"}
	for _, shorter := range []string{backTo(address), address.EscapedPath()} {
		if len(shorter) <= maxStateLink {
			back.Address = shorter
			break
		}
	}
	return s.seal(back, s.options.Now().Add(stateLife))
}

// withLink adds the link in a sign-in's cookie to the address that the link was cut from.
func withLink(address string, r *http.Request, nonce string) string {
	cookie, err := r.Cookie(linkCookie + nonce)
	if err != nil {
		return address
	}
	link, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil {
		return address
	}
	separator := "?"
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + url.Values{grant.FieldReturn: {string(link)}}.Encode()
}

// backLink returns a link to a way back, with a label that says where the link leads.
func (s *Service) backLink(back string) page.Link {
	link := page.Link{Label: "Sign in again", Address: s.options.URL + back, KeepsFragment: true}
	if strings.HasPrefix(back, previewPaths) {
		link.Label = "Back to the preview"
	}
	return link
}

func changeAccountButton(back string) page.Form {
	return page.Form{Action: accountPath, Button: "Use another account", Fields: map[string]string{page.FieldBack: back}}
}

func signOutButton(back string) page.Form {
	return page.Form{Action: SignOutPath, Button: "Sign out", Fields: map[string]string{page.FieldBack: back}}
}

// accountButtons are for a visitor whose account was refused.
func accountButtons(r *http.Request) []page.Form {
	back := backTo(*r.URL)
	return []page.Form{changeAccountButton(back), signOutButton(back)}
}

// linkTooLong offers to sign in at a shorter address.
func linkTooLong(shorter string) page.Page {
	return page.Page{
		Status: http.StatusRequestURITooLong,
		Title:  "This link is too long to keep through sign-in",
		Text: fmt.Sprintf("A link into a preview can have %d characters in its path and query. "+
			"Sign in first, and then open the link again.", MaxLink),
		Links: []page.Link{{Label: "Sign in", Address: shorter}},
	}
}
