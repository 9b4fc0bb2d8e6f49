package preview

import (
	"context"

	"github.com/previewbot/previewbot/internal/fault"
)

// publishReactions acknowledges commands. A reaction can be sent twice, and one
// that GitHub refuses is not worth another try.
func (p *pass) publishReactions(ctx context.Context, _ bool) error {
	published := &p.rec.Published
	for len(published.Reactions) > 0 {
		err := p.publish(ctx, func() error { return p.GitHub.React(ctx, p.at, published.Reactions[0]) })
		if err := fault.Ignore(err, fault.Refused, fault.NotFound); err != nil {
			return err
		}
		published.Reactions = published.Reactions[1:]
	}
	return nil
}
