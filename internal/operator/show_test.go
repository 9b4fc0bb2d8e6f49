package operator_test

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
)

func TestAnAuthorsTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\r\nState\tready"
	record := ledger.Record{Key: ledger.Key{Repo: 1, Number: 2}}
	record.Pull.Title, record.Verdict = hostile, ledger.Verdict{Reason: ledger.BadConfig, Details: []string{hostile}}
	var out strings.Builder
	if err := operator.WriteDetail(&out, operator.DetailOf(&record)); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.ContainsAny(text, "\x1b\u009b\u202e\r") || strings.Count(text, "\nState") != 1 ||
		strings.Count(text, "[2J") != 2 {
		t.Errorf("got %q", text)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for answer, want := range map[string]bool{
		"yes\n": true, " YES\r\n": true, "y\n": false, "\n": false, "": false, "no\nyes\n": false,
	} {
		if err := operator.Confirm(t.Context(), strings.NewReader(answer), new(strings.Builder), 3); (err == nil) != want {
			t.Errorf("%q: got %v", answer, err)
		}
	}
}

func TestAStampedVersionWins(t *testing.T) {
	if got := operator.VersionOf("v1.2.3").String(); !strings.HasPrefix(got, "bot v1.2.3 (") {
		t.Errorf("got %q", got)
	}
}
