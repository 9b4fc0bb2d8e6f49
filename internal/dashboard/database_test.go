package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestAPageShowsDatabasesAndNoOwnSecretsName(t *testing.T) {
	const digits = "0123456789abcdef0123456789abcdef"
	own := spec.Ref{Project: "previews", Name: spec.OwnSecretPrefix + digits}
	rec := record(shop, 1, ledger.Ready)
	rec.Resources = append(rec.Resources,
		ledger.Resource{Kind: ledger.KindSecret, Ref: own, Role: "url-main"},
		ledger.Resource{Kind: ledger.KindSecretReaders, Ref: own},
		// A binding can outlive its secret's entry.
		ledger.Resource{Kind: ledger.KindSecretReaders, Ref: spec.Ref{Name: spec.ForkSecretPrefix + digits}},
		ledger.Resource{Kind: ledger.KindDatabase, Ref: spec.Ref{Project: "acme:eu:pg", Name: "preview_main"}, Role: "main"},
		ledger.Resource{Kind: ledger.KindDatabase, Ref: spec.Ref{Project: "[fd00::1]:5432", Name: "preview_jobs"}},
	)
	rec.Databases = []ledger.Database{{Name: "main", From: "sample", Ready: true, Rehearsal: ledger.Rehearsal{
		Commit: "3f9c2ab", Total: 1, Changes: []spec.SchemaChange{{Action: spec.Dropped, Object: "table", Name: "<b>x"}},
	}}}
	s := newSite(rec)
	page := s.get("/previews/11/1")
	checkPage(t, page, http.StatusOK, "cloned from the template sample", "- dropped table &lt;b&gt;x",
		"secret · url-main", "secret-readers · url-main", "database · main")
	checkLacks(t, page, digits, "<b>x")
	checkLacks(t, s.get("/"), digits)
	body := page.Body.String()
	if strings.Count(body, "/sql/instances/") != 1 || !strings.Contains(body, "/sql/instances/pg/databases?project=acme") {
		t.Errorf("want one link to Cloud SQL in:\n%s", body)
	}
}
