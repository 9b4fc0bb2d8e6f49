package plan

import (
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/service"
	"github.com/previewbot/previewbot/internal/spec"
)

// Other services are given this name's URL, so it must be the chosen name even
// before the service exists.
func TestServiceName(t *testing.T) {
	place := spec.Place{Project: "p", Number: "1", Region: "r"}
	settings := &Settings{App: 1, Naming: Naming{Place: place, NameTemplate: DefaultNameTemplate}}
	here := func(name string) spec.Ref { return spec.Ref{Project: "p", Region: "r", Name: name} }
	chosen := []ledger.Service{{Name: "web", Ref: here("chosen")}}
	moved := []ledger.Service{{Name: "web", Ref: spec.Ref{Project: "p", Region: "elsewhere", Name: "moved"}}}
	for want, preview := range map[string]ledger.Preview{
		"web-gh-7": {Services: moved},
		"chosen":   {Services: chosen},
		"found":    {Services: chosen, Resources: []ledger.Resource{service.Resource(here("found"), "web")}},
		"reserved": {Names: []ledger.ServiceName{{Role: "web", Ref: here("reserved")}}},
	} {
		names := Names{Settings: settings, Record: &ledger.Record{Key: ledger.Key{Repo: 1, Number: 7}, Preview: preview}}
		if got := names.Service("web"); got.Name != want {
			t.Errorf("name = %q, want %q", got.Name, want)
		}
	}
}
