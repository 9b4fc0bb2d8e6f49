package github

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/preview/publish"
)

func TestARefusedTokenKeepsGitHubsWords(t *testing.T) {
	for message, want := range map[string]fault.Kind{
		"This installation has been suspended": fault.Refused, "You have exceeded a secondary rate limit": fault.Throttled,
	} {
		c, h := clientOf(t, nil)
		h.mint = answer(403, `{"message": "`+message+`"}`)
		if _, err := c.Pull(t.Context(), target); !fault.Is(err, want) || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: kind %d, %q", message, fault.Of(err).Kind, err)
		}
	}
}

func TestAnEmptyReplyIsNoCommentAndNoListing(t *testing.T) {
	c, _ := clientOf(t, answer(200, ""))
	if id, err := c.CreateComment(t.Context(), target, "text", publish.Progress); err == nil {
		t.Errorf("created comment %d", id)
	}
	if _, err := c.OwnComments(t.Context(), target); err == nil {
		t.Error("an empty body counts as a complete listing")
	}
}
