package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

// chat returns a commit with a page and its API behind one origin. Both run as real processes.
func (h *harness) chat() sandbox.Change {
	program := filepath.Join(h.t.TempDir(), "chat.exe")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/chat").CombinedOutput()
	if err != nil {
		h.t.Fatalf("%v: %s", err, out)
	}
	return sandbox.Change{
		Config: "services:\n" + entry("web") + entry("api") + "routes:\n  /: web\n  /api: api\n",
		Images: sandbox.Images{"web": {Command: []string{program}}, "api": {Command: []string{program}}},
	}
}

// The subtests share one preview and three browsers, because these are slow to start.
func TestReviewersAndGuestsInChromium(t *testing.T) {
	t.Parallel()
	findChromium(t)
	h := onSQLite(t).withGateway()
	h.Repo.MakePrivate()
	h.Repo.Grant("rita", "read")
	bot := h.serve()
	pull := h.open(number, h.chat())
	h.await(pull, "ready")
	origin := h.Google.Origin("web-gh-69")

	t.Log("A reader signs in by a deep link, and the page reaches its API and its WebSocket.")
	reader := h.browser("rita")
	const deep = "/orders/a%2Fb?sort=new&q=x+y"
	checkContains(t, reader.open(origin+deep+"#total", "api-gh-69 echoes ping"),
		"web-gh-69 serves "+deep, "api-gh-69 sees github:rita with [cart=3] and [Bearer own]")
	checkEqual(t, "the address", reader.eval("location.href"), origin+deep+"#total")
	checkEqual(t, "the cookies that scripts see", reader.eval("document.cookie"), "cart=3")
	checkEqual(t, "the referrer", reader.eval("document.referrer"), "")
	reader.eval(`navigator.serviceWorker.register("/sw.js").then(() => say("worker installed"), ` +
		`() => say("worker refused")), ""`)
	checkContains(t, reader.await("worker "), "worker refused")

	t.Log("A stranger is refused, and a reader cannot share.")
	stranger := h.browser("sam")
	checkContains(t, stranger.open(origin, "You do not have access"), "sam")
	checkEqual(t, "the links that a stranger gets", stranger.eval("String(document.links.length)"), "0")
	sharePage := fmt.Sprintf("%s/share/%d/%d", bot.URL, h.Repo.ID(), number)
	reader.open(sharePage, "You cannot share")

	t.Log("A share link lets the stranger in.")
	maintainer := h.browser(fakegithub.Maintainer)
	maintainer.open(sharePage, "Sharing is off")
	pull.Comment(fakegithub.Maintainer, "/preview share")
	h.until("a comment leads to the share page", func() bool {
		return strings.Contains(strings.Join(h.GitHub.CommentHistory(), ""), sharePage)
	})
	h.settle(pull)
	maintainer.open(sharePage, "Anyone with this link")
	link := maintainer.eval(`document.querySelector("code").textContent`)
	checkContains(t, stranger.open(link, "echoes ping"), "sees guest")
	if _, secret, _ := strings.Cut(link, "#"); strings.Contains(strings.Join(h.GitHub.CommentHistory(), ""), secret) {
		t.Error("the share link reached a comment")
	}

	t.Log("Unsharing closes the guest's open WebSocket, and ends the link.")
	pull.Comment(fakegithub.Maintainer, "/preview unshare")
	stranger.await("socket closed")
	stranger.open(origin, "This share link no longer works")
	stranger.open(link, "This share link no longer works")
	reader.open(origin, "sees github:rita")
}
