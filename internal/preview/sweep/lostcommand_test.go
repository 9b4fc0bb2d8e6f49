package sweep

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func noon() time.Time { return time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC) }

func TestWhichCommentsAreRecovered(t *testing.T) {
	type controls = ledger.Controls
	const minute = time.Minute
	command := ledger.Command{
		ID:      ledger.CommentID(10),
		Actor:   ledger.ActorCommenter,
		Verb:    ledger.VerbStop,
		Comment: 10,
		Author:  "ada",
	}
	ago := func(d time.Duration) time.Time { return noon().Add(-d) }
	muted := controls{Strangers: 10, StrangersSince: ago(minute), Commenters: ledger.Commenters{Refused: []string{"ada"}}}
	for name, test := range map[string]struct {
		controls            controls
		age, edited, cursor time.Duration
		want                int
	}{
		"lost":                {age: minute, cursor: time.Hour, want: 1},
		"done":                {controls: controls{Done: []string{command.ID}}, age: minute, cursor: time.Hour},
		"done long ago":       {controls: controls{Forgotten: 10}, age: minute, cursor: time.Hour},
		"before the record":   {controls: controls{RecoverFrom: ago(time.Second)}, age: minute, cursor: time.Hour},
		"before the upgrade":  {age: minute, cursor: time.Second},
		"edited":              {age: minute, edited: time.Second, cursor: time.Hour},
		"over a day old":      {age: 25 * time.Hour, cursor: 48 * time.Hour},
		"by a muted stranger": {controls: muted, age: minute, cursor: time.Hour},
	} {
		records := map[int]*ledger.Record{1: {Preview: ledger.Preview{Controls: test.controls}}}
		comments := []RecentComment{
			{Number: 1, Created: ago(test.age), Updated: ago(test.age - test.edited), Command: &command},
			{Number: 2, Created: noon(), Updated: noon(), Command: &command},
		}
		found, complete := missedCommands(listedRepository{}, records, comments, ago(test.cursor), noon())
		if len(found) != test.want || complete != (test.want == 0) {
			t.Errorf("%s: %d findings, and complete is %t", name, len(found), complete)
		}
	}
}
