package preview

import (
	"context"
	"log/slog"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/publish"
)

func (p *pass) publisher() publish.Publisher {
	log := p.Log.With(slog.String("record", p.at.String()), slog.String("repository", p.rec.Pull.Repository),
		slog.Int("pr", p.at.Number), slog.String("delivery", p.rec.Inbox.Delivery.ID))
	return publish.Publisher{GitHub: p.GitHub, Logs: p.Cloud.Logs, Ledger: p.Ledger, Clock: p.clock(), Log: log}
}

// report makes the pull request show the record. It comes after deploying and
// has its own due time, so no GitHub write holds up a deploy or a teardown.
func (p *pass) report(ctx context.Context) {
	result := p.publisher().Publish(ctx, p.lease, p.at, &p.rec)
	p.reportAt(result.Due)
	p.wrote = result.Wrote
	for _, key := range result.Woken {
		p.others = append(p.others, Next{Key: key, Due: p.Now()})
	}
}

// recallRemoval keeps a preview away that was stopped or expired at this head,
// where our comment is all that remembers it.
func (p *pass) recallRemoval(ctx context.Context, next *ledger.Record, found configFile) error {
	isNew := p.rec.Attempt.Seq == 0 && !next.HasReported
	wouldDeploy := found.path != "" && p.Now().Before(next.ExpiresAt())
	reopened := next.Inbox.Announced != nil && next.Inbox.Announced.Reopened
	if !isNew || !wouldDeploy || reopened {
		return nil
	}
	state, commit, commented, err := p.publisher().LastComment(ctx, p.at, p.rec.Published.Comment.ID)
	if err != nil {
		return fault.Ignore(err, fault.Refused)
	}
	if !commented {
		next.Published.Comment.Sought = true
	} else if state == ledger.Removed && commit == next.Pull.Head {
		next.Controls.Stopped = commit
	}
	return nil
}
