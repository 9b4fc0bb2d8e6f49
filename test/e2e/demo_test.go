package e2e

import (
	"bufio"
	"context"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/sandbox"
)

// demo returns the command `bot demo`, in an empty folder and with an empty environment.
func demo(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*waitTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, append([]string{"demo"}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

func checkEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("left behind in %s: %v (%v)", dir, entries, err)
	}
}

// checkListsAsReady opens the dashboard with no cookies. It fails the test unless the final
// page lists the preview with that link as ready.
func checkListsAsReady(t *testing.T, dashboard, link string) {
	t.Helper()
	if dashboard == "" {
		t.Error("no line gives the dashboard's address")
		return
	}
	seen, err := sandbox.NewVisitor().Open(t.Context(), dashboard)
	listed := slices.ContainsFunc(strings.Split(seen.Body, "<li>"), func(row string) bool {
		return strings.Contains(row, `href="`+link+`"`) && strings.Contains(row, ">Ready<")
	})
	if seen.Status != http.StatusOK || !listed {
		t.Errorf("%s does not list %s as ready: %+v (%v)", dashboard, link, seen, err)
	}
}

func TestDemoNeedsNothing(t *testing.T) {
	t.Parallel()
	cmd := demo(t)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	checkContains(t, string(out), "stand-ins", backendID, "DATABASE is not set",
		"state=failed", "state=ready", "state=removed")
	checkEmpty(t, cmd.Dir)
}

// This test does not run in parallel. Its container is a real process, which must start within a short probe.
func TestDemoKeepsAPreviewUntilInterrupted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt on Windows")
	}
	cmd := demo(t, "--keep")
	cmd.Env, cmd.Stderr = []string{"TMPDIR=" + cmd.Dir}, t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	invitation := regexp.MustCompile(`^Open (http://\S+\.localhost:\d+) in a browser`)
	pointer := regexp.MustCompile(`\bdashboard\b.* (http://\S+)`)
	var match []string
	var dashboard string
	for lines := bufio.NewScanner(stdout); match == nil && lines.Scan(); {
		if found := pointer.FindStringSubmatch(lines.Text()); found != nil {
			dashboard = found[1]
		}
		match = invitation.FindStringSubmatch(lines.Text())
	}
	if match == nil {
		t.Fatalf("the demo ended with no link: %v", cmd.Wait())
	}
	seen, err := sandbox.NewVisitor().Open(t.Context(), match[1])
	if seen.Status != http.StatusOK {
		t.Errorf("the kept preview answered %+v (%v)", seen, err)
	}
	checkContains(t, seen.Body, "Acme shop", "The guard says that you are github:maya")
	checkListsAsReady(t, dashboard, match[1])

	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Error(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("after an interrupt: %v", err)
	}
	checkEmpty(t, cmd.Dir)
}
