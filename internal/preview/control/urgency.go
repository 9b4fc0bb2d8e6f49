package control

import (
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

// lateAfter is how overdue a pass must be to call for attention.
const lateAfter = 15 * time.Minute

// Urgency is how much a preview needs a person. A greater value is more urgent.
type Urgency int

// The urgencies.
const (
	NotUrgent Urgency = iota
	AwaitsApproval
	Delayed
	Broken
	// Leaking means that something may be running that nobody wants.
	Leaking
)

// Headline says in one line what is happening or, with an urgency, what is wrong.
// It is the comment's headline, unless the operator has more to know.
func (v View) Headline(now time.Time) (string, Urgency) {
	record := v.record
	headline, due := report.Headline(&record.Preview), record.Due()
	switch {
	case record.Hooks.Left != nil:
		return "The teardown hook kept failing, so something may be left", Leaking
	case record.Stuck(now):
		return "Its removal is stuck", Leaking
	case record.State == ledger.Failed:
		return headline, Broken
	case !due.IsZero() && now.Sub(due) > lateAfter:
		return "Previewbot is late in looking at it", Delayed
	case record.Delay.Lasting:
		return headline, Delayed
	case record.Verdict.Reason == ledger.NeedsApproval:
		return headline, AwaitsApproval
	case record.Attempt.Seq == 0:
		return "Reading the pull request", NotUrgent
	default:
		return headline, NotUrgent
	}
}
