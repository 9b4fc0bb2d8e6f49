package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

func TestAnAuthorsTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const controls = "\x1b\u009b\x7f\u202e"
	h := onSQLite(t)
	h.serve()
	head, err := h.Commit(h.Repo, backend())
	h.must(err)
	h.await(h.Repo.Open(fakegithub.Proposal{Number: number, Head: head, Title: "a" + controls}), "ready")
	run := func(args ...string) string {
		printed, _ := h.Command(t.Context(), h.program, args...).CombinedOutput() // An error's text is checked too.
		out := string(printed)
		if out == "" || strings.ContainsAny(out, controls) {
			t.Errorf("bot %q printed %q", args, out)
		}
		return out
	}
	run("show", "acme/shop#69")
	checkContains(t, run("plan", "missing"+controls), `missing\u001b\u009b\u007f\u202e`)
	var shown struct{ Title string }
	h.must(json.Unmarshal([]byte(run("show", "--json", "acme/shop#69")), &shown))
	checkEqual(t, "the title", shown.Title, "a"+controls)
}
