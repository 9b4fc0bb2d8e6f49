package preview

import (
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestSweepFindsAMissingServiceUnlessADeployIsOnItsWay(t *testing.T) {
	m := NewManager(Settings{App: 1, Naming: Naming{Place: spec.Place{Project: "p", Region: "r"}}}, World{})
	service := serviceResource(m.serviceRef("web-gh-7"), "web")
	service.Phase = ledger.Present
	for name, test := range map[string]struct {
		record ledger.Record
		want   string
	}{
		"at rest":        {want: "its service web-gh-7 is missing"},
		"being reported": {ledger.Record{Lease: ledger.Claim{Holder: "replica"}}, "its service web-gh-7 is missing"},
		"woken":          {ledger.Record{Inbox: ledger.Inbox{Wakes: 1}}, ""},
	} {
		record := test.record
		record.Key, record.Resources = ledger.Key{Repo: 1, Number: 7}, []ledger.Resource{service}
		if got := m.examine(&survey{listedKinds: []ledger.Kind{ledger.KindService}}, record.Key, &record).Why; got != test.want {
			t.Errorf("%s: %q, want %q", name, got, test.want)
		}
	}
}
