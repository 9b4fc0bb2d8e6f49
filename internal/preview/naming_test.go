package preview

import (
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

// Other services are given this name's URL, so it must be the chosen one even
// before the service exists.
func TestCurrentName(t *testing.T) {
	m := NewManager(Settings{App: 1, Naming: Naming{Place: spec.Place{Project: "p", Number: "1", Region: "r"}, NameTemplate: plan.DefaultNameTemplate}}, World{})
	chosen := []ledger.Service{{Name: "web", Ref: m.serviceRef("chosen")}}
	found := serviceResource(m.serviceRef("found"), "web")
	for want, preview := range map[string]ledger.Preview{
		"web-gh-7": {Services: []ledger.Service{{Name: "web", Ref: spec.Ref{Project: "p", Region: "elsewhere", Name: "moved"}}}},
		"chosen":   {Services: chosen},
		"found":    {Services: chosen, Resources: []ledger.Resource{found}},
	} {
		if got := m.currentName(&ledger.Record{Key: ledger.Key{Repo: 1, Number: 7}, Preview: preview}, "web"); got.Name != want {
			t.Errorf("name = %q, want %q", got.Name, want)
		}
	}
}
