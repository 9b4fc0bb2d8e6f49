package publish

import (
	"context"

	"github.com/previewbot/previewbot/internal/fault"
)

// publishReactions acknowledges commands. Sending a reaction twice is harmless, so
// reactions need no audit. A reaction that GitHub refuses is not tried again.
func (r *reporter) publishReactions(ctx context.Context, _ bool) error {
	published := &r.rec.Published
	for len(published.Reactions) > 0 {
		err := r.write(ctx, func() error { return r.GitHub.React(ctx, r.at, published.Reactions[0]) })
		if err := fault.Ignore(err, fault.Refused, fault.NotFound); err != nil {
			return err
		}
		published.Reactions = published.Reactions[1:]
	}
	return nil
}
