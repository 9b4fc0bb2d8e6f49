package github

import (
	"fmt"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
)

func TestForksAndBots(t *testing.T) {
	for _, test := range []struct {
		repo, user string
		fork, bot  bool
	}{
		{`{"id": 42, "fork": true}`, `{"login": "ada", "type": "User"}`, false, false},
		{`{"id": 43}`, `{"login": "Copilot", "type": "Bot"}`, true, true},
		{`null`, `null`, true, false},
	} {
		c, _ := clientOf(
			t,
			answer(200, fmt.Sprintf(`{"number": 69, "state": "open", "user": %s, "head": {"sha": %q, "repo": %s},
			"base": {"repo": {"id": 42, "full_name": "acme/shop", "private": true, "custom_properties": {"teams": ["a"]}}}}`,
				test.user, strings.Repeat("a", 40), test.repo)),
		)
		got, err := c.Pull(t.Context(), target)
		if err != nil || got.Fork != test.fork || got.Bot != test.bot || !got.Open || !got.Private ||
			got.Repository != "acme/shop" {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestAnEmptyReplyIsNeverBelieved(t *testing.T) {
	for _, body := range []string{"", "{}", "null", "<html>"} {
		c, _ := clientOf(t, answer(200, body))
		_, pull := c.Pull(t.Context(), target)
		_, file := c.File(t.Context(), target, "a", "", 10)
		_, installation := c.Locate(t.Context(), 42)
		for _, err := range []error{pull, file, installation} {
			if !fault.Is(err, fault.Transient) {
				t.Errorf("%q: got %#v, want Transient", body, err)
			}
		}
	}
}

func TestFileContent(t *testing.T) {
	for body, want := range map[string]string{
		`{"type": "file", "size": 5, "content": "aGVs\nbG8=\n"}`: "hello", `{"type": "file", "size": 0, "content": ""}`: "",
	} {
		c, h := clientOf(t, answer(200, body))
		got, err := c.File(t.Context(), target, ".github/preview.yaml", "abc", 5)
		if url := h.calls[0].URL.String(); err != nil || string(got) != want ||
			url != testAPI+"/repositories/42/contents/.github/preview.yaml?ref=abc" {
			t.Errorf("%s gives %q, %v; want %q", url, got, err, want)
		}
	}
}

func TestWhatIsNoUsableFile(t *testing.T) {
	for _, test := range []struct {
		status int
		body   string
		kind   fault.Kind
		says   string
	}{
		{200, `[{"type": "file"}]`, fault.Refused, "directory"},
		{200, `{"type": "symlink"}`, fault.Refused, "symlink"},
		{200, `{"type": "submodule"}`, fault.Refused, "submodule"},
		{200, `{"type": "file", "size": 1025}`, fault.Refused, "1025 bytes"},
		{404, `{"message": "Not Found"}`, fault.NotFound, "Not Found"},
		{404, `{"message": "No commit found for the ref abc"}`, fault.Transient, "No commit"},
	} {
		c, _ := clientOf(t, answer(test.status, test.body))
		_, err := c.File(t.Context(), target, "a", "abc", 1024)
		if !fault.Is(err, test.kind) || !strings.Contains(err.Error(), test.says) ||
			(fault.Of(err).Cause == fault.InvalidSpec) != (test.status == 200) {
			t.Errorf("%+v: got %#v", test, err)
		}
	}
}

func TestLocateIsSignedByTheApp(t *testing.T) {
	c, h := clientOf(t, answer(200, `{"id": 6, "account": {"login": "acme"}, "suspended_at": "2026-01-02T03:04:05Z"}`))
	got, err := c.Locate(t.Context(), 42)
	if err != nil || got.ID != 6 || got.Account != "acme" || !got.Suspended ||
		!strings.HasPrefix(h.calls[0].Header.Get("Authorization"), "Bearer ") {
		t.Errorf("got %+v, %v", got, err)
	}
}
