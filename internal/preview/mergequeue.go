package preview

import (
	"github.com/previewbot/previewbot/internal/ledger"
)

// A merge queue's commits get a check and no preview, so that a required check
// does not stall the queue. They share the record with number 0.

// admitMergeGroups notes the check that each queued commit is owed.
func (p *pass) admitMergeGroups() {
	for _, command := range p.rec.Inbox.Commands {
		if command.Verb == ledger.VerbMergeGroup {
			p.rec.Published.OweCheck(command.Argument, 1)
			p.rec.Controls.MarkDone(command)
		}
	}
}
