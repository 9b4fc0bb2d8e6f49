package preview

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestAShareCommandThatIsAppliedAgainRevivesNoLink(t *testing.T) {
	command := ledger.Command{ID: "comment-7", Comment: 7, Verb: ledger.VerbShare}
	share := func(now time.Time) string {
		var rec ledger.Record
		rec.Pull.Open, rec.Options.SharePage = true, "https://bot.test/share/1/1"
		carryOut(&rec, command, true, false, now)
		return rec.Controls.Share
	}
	if first := share(time.Unix(1, 0)); first == share(time.Unix(2, 0)) {
		t.Errorf("both are %q", first)
	}
}
