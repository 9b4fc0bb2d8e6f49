package engine

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/account"
)

type accountHandler struct {
	*deployment
	want account.Want
}

func (h accountHandler) apply(ctx context.Context) component.Result {
	if err := h.accountErrs[h.want.Account.Role]; err != nil {
		return component.Error(err)
	}
	return h.accounts.Apply(ctx, h.want)
}

func (h accountHandler) resources() []ledger.Resource { return []ledger.Resource{h.want.Account} }

// forceRevisions gives a new revision to each service whose account was made again.
// A revision stays bound to the account that was deleted.
func forceRevisions(rec *ledger.Record, email, uid string) {
	for i := range rec.Services {
		if s := &rec.Services[i]; s.Profile.Account == email {
			s.RevisionNonce = "account-" + uid
		}
	}
}
