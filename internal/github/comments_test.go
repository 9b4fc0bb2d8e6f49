package github

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/report"
)

func linkTo(page int) string { return fmt.Sprintf(`<%s/comments?page=%d>; rel="next"`, testAPI, page) }

func TestOwnCommentsAreFoundOnEveryPageAndPastedMarkersAreNot(t *testing.T) {
	marked := "<!-- previewbot state=ready sha=" + strings.Repeat("a", 40) + " -->\nReady"
	comment := func(id int, body, user, app string) string {
		return fmt.Sprintf(`{"id": %d, "body": %q, "user": %s, "performed_via_github_app": %s}`, id, body, user, app)
	}
	const bot, person, ours = `{"type": "Bot"}`, `{"type": "User"}`, `{"id": 7}`
	pages := map[string]http.HandlerFunc{
		"1": answer(200, "["+strings.Join([]string{
			comment(1, marked, person, "null"), comment(2, marked, person, ours), comment(3, marked, bot, `{"id": 8}`),
			comment(4, marked, "null", "null"), comment(5, "Hello", bot, ours), comment(6, marked, bot, ours),
		}, ",")+"]", "Link", linkTo(2)),
		"2": answer(200, "[]", "Link", linkTo(3)),
		"3": answer(200, "["+comment(1<<53+1, marked, bot, ours)+"]"),
	}
	c, h := clientOf(t, func(w http.ResponseWriter, r *http.Request) { pages[r.URL.Query().Get("page")](w, r) })
	got, err := c.OwnComments(t.Context(), target)
	if want := []report.Posted{
		{ID: 5, Body: "Hello"},
		{ID: 6, Body: marked},
		{ID: 1<<53 + 1, Body: marked},
	}; err != nil ||
		!slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	const lastPage = testAPI + "/repositories/42/issues/69/comments?per_page=100&page=3"
	if got, want := h.calls[2].URL.String(), lastPage; got != want {
		t.Errorf("asked for %s, want %s", got, want)
	}

	for name, last := range map[string]http.HandlerFunc{
		"fails": answer(502, ""), "is cut short": answer(200, `[{"id": 1}`),
		"leads back": answer(200, "[]", "Link", linkTo(1)),
	} {
		pages["3"] = last
		if _, err := c.OwnComments(t.Context(), target); err == nil {
			t.Errorf("no error when the last page %s", name)
		}
	}
}
