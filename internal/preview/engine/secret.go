package engine

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/secret"
)

type secretHandler struct {
	*deployment
	want secret.Want
}

func (h secretHandler) apply(ctx context.Context) (result component.Result) {
	secrets := h.secrets
	secrets.Lost = h.startOver
	h.secretValues[h.want.Secret.Role], result = secrets.Apply(ctx, h.want, h.secretValues[h.want.From])
	return result
}

func (h secretHandler) resources() []ledger.Resource { return []ledger.Resource{h.want.Secret} }

// reloadSecrets gives a new revision to each service after a secret was made again. An instance reads
// its secrets only when it starts.
func reloadSecrets(rec *ledger.Record, uid string) {
	for i := range rec.Services {
		rec.Services[i].RevisionNonce = "secret-" + uid
	}
}

// secretUID returns the UID of the preview's own secret that a binding is on, or "" for any other secret.
func (d *deployment) secretUID(on ledger.Resource) string {
	own := d.tracker.All(ledger.KindSecret)
	if i := slices.IndexFunc(own, func(r ledger.Resource) bool { return r.Ref == on.Ref }); i >= 0 {
		return "/" + own[i].UID
	}
	return ""
}
