package preview

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// publishComment keeps the pull request's one comment true.
func (p *pass) publishComment(ctx context.Context, audit bool) error {
	comment := &p.rec.Published.Comment
	if p.rec.State == "" || !p.rec.HasReported {
		return nil
	}
	if first := !comment.Sought; audit || first {
		if err := p.findComment(ctx); err != nil {
			return err
		}
		if first && comment.ID != 0 {
			// The ledger was lost, so there may be checks and deployments too.
			p.auditing, p.rec.Published.AuditDue = true, p.Now()
		}
	}
	if p.fleeting() {
		return nil
	}
	body := report.Comment(&p.rec.Preview)
	hash := spec.Fingerprint(body)
	if hash == comment.Hash {
		return nil
	}
	if comment.ID != 0 {
		err := p.publish(ctx, func() error { return p.GitHub.EditComment(ctx, p.at, comment.ID, body) })
		if !fault.Is(err, fault.NotFound) {
			if err == nil {
				comment.Hash = hash
			}
			return err
		}
		// It was deleted, if the others can still be read and it is not among
		// them.
		if lookErr := p.findComment(ctx); lookErr != nil {
			return lookErr
		}
		if comment.ID != 0 {
			return err
		}
	}
	return p.publish(ctx, func() error {
		id, err := p.GitHub.CreateComment(ctx, p.at, body)
		if err == nil {
			comment.ID, comment.Hash = id, hash
		}
		return err
	})
}

// previewComments returns the App's comments that carry the marker. It includes
// the comment that the record names, from which an edit may have removed the marker.
func (p *pass) previewComments(ctx context.Context) ([]report.Posted, error) {
	comments, err := p.GitHub.OwnComments(ctx, p.at)
	return slices.DeleteFunc(slices.Clone(comments), func(comment report.Posted) bool {
		_, _, marked := report.Marker(comment.Body)
		return !marked && comment.ID != p.rec.Published.Comment.ID
	}), err
}

// findComment learns which comment is ours and what it says. Of several it
// keeps the oldest, as every replica would.
func (p *pass) findComment(ctx context.Context) error {
	found, err := p.previewComments(ctx)
	if err != nil {
		return err
	}
	p.rec.Published.Comment = ledger.Comment{Sought: len(found) <= 1}
	comment := &p.rec.Published.Comment
	if len(found) == 0 {
		return nil
	}
	body := found[0].Body
	if p.rec.Attempt.Timing == (ledger.Timing{}) {
		// A lost ledger forgets the timing, which is not worth an edit.
		body = report.WithoutTiming(body)
	}
	body = report.WithoutForgottenUndone(body, &p.rec.Preview)
	comment.ID, comment.Hash = found[0].ID, spec.Fingerprint(body)
	for _, duplicate := range found[1:] {
		err := p.publish(ctx, func() error { return fault.Ignore(p.GitHub.DeleteComment(ctx, p.at, duplicate.ID), fault.NotFound) })
		if err != nil {
			return err
		}
	}
	comment.Sought = true
	return nil
}

// recallRemoval keeps a preview away that was stopped or expired at this head,
// where our comment is all that remembers it.
func (p *pass) recallRemoval(ctx context.Context, next *ledger.Record, found configFile) error {
	event := next.Inbox.Announced
	if p.rec.Attempt.Seq > 0 || next.HasReported || found.path == "" || event != nil && event.Reopened || !p.Now().Before(next.ExpiresAt()) {
		return nil
	}
	comments, err := p.previewComments(ctx)
	if err != nil {
		return fault.Ignore(err, fault.Refused)
	}
	if len(comments) == 0 {
		next.Published.Comment.Sought = true
	} else if state, commit, _ := report.Marker(comments[0].Body); state == ledger.Removed && commit == next.Pull.Head {
		next.Controls.Stopped = commit
	}
	return nil
}
