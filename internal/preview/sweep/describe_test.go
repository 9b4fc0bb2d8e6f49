package sweep

import (
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestAFindingNamesNoOwnSecret(t *testing.T) {
	ref := spec.Ref{Name: spec.OwnSecretName([]byte("key"), spec.Marks{}, false)}
	for want, r := range map[string]ledger.Resource{
		"its secret url-main":                {Kind: ledger.KindSecret, Ref: ref, Role: "url-main"},
		"its secret of this preview":         {Kind: ledger.KindSecret, Ref: ref},
		"its secret-readers of this preview": {Kind: ledger.KindSecretReaders, Ref: ref},
	} {
		if got := describe(r); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
