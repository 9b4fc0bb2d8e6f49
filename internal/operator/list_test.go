package operator_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestList(t *testing.T) {
	previews := operator.Previews([]ledger.Record{
		{Key: ledger.Key{Repo: 42, Number: 69}, Preview: ledger.Preview{
			Engaged: true, State: ledger.Failed, Pull: ledger.Pull{Repository: "acme/shop"}, Attempt: ledger.Attempt{Seq: 2, Commit: "bbbbbbbbbb"},
			ActiveAt: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Options: ledger.Options{TTL: 24 * time.Hour},
			Services: []ledger.Service{{Name: "web", State: ledger.Failed, URL: "https://web.test", Serving: "a"}},
			Resources: []ledger.Resource{
				{Kind: ledger.KindSlot}, {Kind: ledger.KindService, Ref: spec.Ref{Project: "p", Region: "l", Name: "web-gh-69"}, Phase: ledger.Present},
			},
		}},
		{Key: ledger.Key{Repo: 42, Number: 70}, Preview: ledger.Preview{Attempt: ledger.Attempt{Seq: 1}, Verdict: ledger.Verdict{Reason: ledger.NoConfig}}},
		{Key: ledger.Key{Repo: 43, Number: 1}},
	})
	var table strings.Builder
	err := operator.WriteTable(&table, previews)
	if want := `PULL REQUEST  STATE   COMMIT   SERVICES   LINK
43#1          queued           -          -
acme/shop#69  failed  bbbbbbb  web-gh-69  https://web.test
`; err != nil || table.String() != want {
		t.Fatalf("got %v\n%s\nwant\n%s", err, table.String(), want)
	}
	got, err := json.Marshal(previews[1])
	if want := `{"repository":"acme/shop","repository_id":42,"number":69,"state":"failed","commit":"bbbbbbbbbb","expires_at":"2026-01-03T03:04:05Z",` +
		`"services":[{"name":"web","state":"failed","url":"https://web.test","serving":"a"}],` +
		`"resources":[{"kind":"service","project":"p","region":"l","name":"web-gh-69","phase":"present"}]}`; err != nil || string(got) != want {
		t.Errorf("got %v\n%s\nwant\n%s", err, got, want)
	}
}

func TestNoPreviewsIsAnEmptyArray(t *testing.T) {
	var out strings.Builder
	if err := operator.WriteJSON(&out, operator.Previews(nil)); err != nil || out.String() != "[]\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
