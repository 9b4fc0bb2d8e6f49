package github

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
)

func TestAProxysReplyIsNoFact(t *testing.T) {
	for _, reply := range []struct {
		status int
		body   string
	}{{200, "{}"}, {200, "null"}, {404, ""}, {404, "<html>Not Found</html>"}, {403, "<html>Blocked</html>"}} {
		c, _ := clientOf(t, answer(reply.status, reply.body))
		ctx, errs := t.Context(), map[string]error{}
		_, errs["file"] = c.File(ctx, target, "preview.yaml", "", 1000)
		_, errs["pull requests"] = c.OpenPulls(ctx, target)
		_, errs["comments"] = c.OwnComments(ctx, target)
		_, errs["checks"] = c.Checks(ctx, target, "a")
		_, errs["repositories"] = c.Repositories(ctx, 5)
		_, errs["installation"] = c.Locate(ctx, 42)
		_, errs["permission"] = c.CanWrite(ctx, target, "dev")
		for what, err := range errs {
			if !fault.Is(err, fault.Transient) {
				t.Errorf("%v for the %s: got %#v, want Transient", reply, what, err)
			}
		}
	}
}

func TestOnlyARefusalOfOneRepositoryHidesItsPullRequests(t *testing.T) {
	for message, want := range map[string]fault.Kind{
		"Repository access blocked": fault.NotFound, "Resource not accessible by integration": fault.Refused,
	} {
		c, _ := clientOf(t, answer(403, `{"message": "`+message+`"}`))
		if _, err := c.OpenPulls(t.Context(), target); !fault.Is(err, want) {
			t.Errorf("%s: got %#v, want kind %d", message, err, want)
		}
	}
}

func TestAPublicRepositoryOnEnterpriseServerIsPrivate(t *testing.T) {
	const repo = `{"id": 42, "full_name": "acme/shop", "private": false, "has_pull_requests": false}`
	pull := `{"number": 69, "state": "open", "head": {"sha": "` + strings.Repeat("a",
		40) + `"}, "base": {"repo": ` + repo + `}}`
	for _, version := range []string{"", "3.19.0"} {
		c, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			body := `{"total_count": 1, "repositories": [` + repo + `]}`
			if strings.HasSuffix(r.URL.Path, "/69") {
				body = pull
			} else if strings.HasSuffix(r.URL.Path, "/pulls") {
				body = "[" + pull + "]"
			}
			answer(200, body, "X-GitHub-Enterprise-Version", version)(w, r)
		})
		c.membersOnly.Store(false) // Only the header is to tell.
		read, _ := c.Pull(t.Context(), target)
		pulls, _ := c.OpenPulls(t.Context(), target)
		repos, _ := c.Repositories(t.Context(), 5)
		want := version != ""
		if read.Private != want || pulls[0].Private != want || repos[0].Private != want || !repos[0].NothingOpen {
			t.Errorf("version %q: got %+v, %+v and %+v", version, read, pulls, repos)
		}
	}
	for address, want := range map[string]bool{
		"https://git.acme.dev/api/v3/": true, "https://api.acme.ghe.com/": true,
		"https://api.github.com/": false, "http://127.0.0.1:8080/": false,
	} {
		if api, _ := url.Parse(address); isEnterpriseAddress(api) != want {
			t.Errorf("%s is for members only: %t, want %t", address, !want, want)
		}
	}
}
