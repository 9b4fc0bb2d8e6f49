package webhook_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/webhook"
)

const (
	head   = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	before = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
)

var key = ledger.Key{Repo: 42, Number: 69}

// payload returns a pull_request event, with pairs of old and new text replaced.
func payload(replace ...string) string {
	return strings.NewReplacer(replace...).Replace(`{
		"action": "opened", "installation": {"id": 5},
		"repository": {"id": 42, "full_name": "acme/shop", "custom_properties": {}},
		"pull_request": {
			"number": 69, "state": "open", "draft": false, "title": "a+b & c; 100%", "user": {"login": "ada"},
			"updated_at": "2026-01-02T03:04:05Z", "labels": [{"name": "z"}, {"name": "a"}],
			"head": {"ref": "fix", "sha": "` + head + `", "repo": {"id": 43}},
			"base": {"ref": "main", "repo": {"id": 42, "full_name": "acme/shop"}}
		}
	}`)
}

func decode(event, body string) (webhook.Hint, error) {
	return webhook.Decode(webhook.Delivery{Event: event, ID: "guid", Body: []byte(body)}, 7)
}

func TestPullRequestEvents(t *testing.T) {
	type announced = ledger.Announcement
	opened, plain := func(a *announced) { a.Opened = true }, func(*announced) {}
	for name, test := range map[string]struct {
		body string
		want func(*announced)
	}{
		"opened":   {payload(), opened},
		"reopened": {payload("opened", "reopened"), func(a *announced) { a.Reopened = true }},
		"closed":   {payload("opened", "closed", `"open"`, `"closed"`), func(a *announced) { a.Open = false }},
		"pushed": {payload(`"opened"`, `"synchronize", "before": "`+before+`"`),
			func(a *announced) { a.Before = before }},
		"made a draft": {payload("opened", "converted_to_draft", "false", "true"),
			func(a *announced) { a.Draft = true }},
		"ready":              {payload("opened", "ready_for_review"), plain},
		"labeled, no label":  {payload("opened", "labeled"), plain},
		"unlabeled":          {payload("opened", "unlabeled"), plain},
		"new base":           {payload(`"opened"`, `"edited", "changes": {"base": {"ref": {"from": "old"}}}`), plain},
		"deleted fork":       {payload(`{"id": 43}`, "null"), opened},
		"deleted user":       {payload(`{"login": "ada"}`, "null"), opened},
		"multi-select":       {payload(`{}`, `{"teams": ["a", "b"], "tier": null}`), opened},
		"organization, text": {payload(`{"id": 43}`, `{"id": 43, "organization": "acme", "pushed_at": 1767323045}`), opened},
	} {
		want := &announced{
			Facts: ledger.Facts{
				Head:   head,
				Open:   true,
				Base:   "main",
				Labels: []string{"a", "z"},
			},
			UpdatedAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		}
		test.want(want)
		got, err := decode("pull_request", test.body)
		if diff := cmp.Diff(
			webhook.Hint{Owner: "acme/shop", Key: key, Note: ledger.Note{Installation: 5, Announced: want}},
			got,
		); err != nil ||
			diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAnIncompletePullRequestIsAnError(t *testing.T) {
	for _, body := range []string{
		"", "[]", payload()[:100], payload(head, "main"), payload(`"state": "open",`, ""), payload("69", "0"),
		payload(`"id": 42`, `"id": 0`),
	} {
		if hint, err := decode("pull_request", body); err == nil {
			t.Errorf("%s\ngives %+v, want an error", body, hint)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("pull_request", payload())
	f.Add("pull_request", payload(`{"id": 43}`, "null", "opened", "closed"))
	f.Add("ping", `{"zen": ""}`)
	f.Fuzz(func(t *testing.T, event, body string) {
		hint, err := decode(event, body)
		if err != nil {
			return
		}
		if !json.Valid([]byte(body)) {
			t.Fatal("accepted what is not JSON")
		}
		if hint.Ignored != "" && hint.Key != (ledger.Key{}) {
			t.Fatalf("%+v is ignored and names a record", hint)
		}
		if event == "pull_request" && hint.Ignored == "" &&
			(hint.Key.Repo <= 0 || hint.Key.Number <= 0 || hint.Note.Installation <= 0 || len(hint.Note.Announced.Head) < 40) {
			t.Fatalf("%+v is incomplete", hint)
		}
	})
}
