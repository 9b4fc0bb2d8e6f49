package deploy_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestAlertsMatchWhatTheBotLogs(t *testing.T) {
	var logging []string
	must(t, filepath.WalkDir("../../internal", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			logging = append(logging, regexp.MustCompile(`.*slog\..*`).FindAllString(readText(t, path), -1)...)
		}
		return err
	}))
	code, alerts := strings.Join(logging, "\n"), readText(t, "../../deploy/alerts.tf")
	messages := regexp.MustCompile(`jsonPayload\.message=\\"([^\\]+)`).FindAllStringSubmatch(alerts, -1)
	if len(messages) != 3 {
		t.Errorf("the alerts match %d messages, want 3", len(messages))
	}
	for _, message := range messages {
		const call = `(slog\.Level(Info|Warn|Error)|\.(Info|Warn|Error)Context\(ctx), "`
		if !regexp.MustCompile(call + regexp.QuoteMeta(message[1]) + `"`).MatchString(code) {
			t.Errorf("nothing logs %q at the level info or above", message[1])
		}
	}
	for _, field := range regexp.MustCompile(`jsonPayload\.(\w+)`).FindAllStringSubmatch(alerts, -1) {
		if field[1] != "message" && !strings.Contains(code, `("`+field[1]+`", `) {
			t.Errorf("nothing logs the field %s", field[1])
		}
	}
}

func TestEachAlertNamesItsEntry(t *testing.T) {
	alerts, page := readText(t, "../../deploy/alerts.tf"), strings.ToLower(readText(t, "../../docs/operations.md"))
	entries := regexp.MustCompile(`content += .*docs/operations\.md#([-a-z]+)`).FindAllStringSubmatch(alerts, -1)
	if want := strings.Count(alerts, `resource "google_monitoring_alert_policy"`); len(entries) != want {
		t.Errorf("%d of %d alerts name an entry", len(entries), want)
	}
	for _, entry := range entries {
		if heading := strings.ReplaceAll(entry[1], "-", " "); !strings.Contains(page, "### "+heading) {
			t.Errorf("docs/operations.md has no entry %q", heading)
		}
	}
}
