package report_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

func withDatabase(database ledger.Database) edit {
	return func(p *ledger.Preview) { p.Databases = append(p.Databases, database) }
}

// rehearsed adds a clone whose schema has total changes, of which the record holds the given ones.
func rehearsed(name string, total int, changes ...spec.SchemaChange) edit {
	return withDatabase(ledger.Database{Name: name, From: "shop-sample", Ready: true, Rehearsal: ledger.Rehearsal{
		After: "1", Commit: head, Took: 74 * time.Second, Changes: changes, Total: total,
	}})
}

func ownSecret(fork bool) string {
	return spec.OwnSecretName([]byte("key"), spec.Owner{App: 1, Repo: 42, Number: 69}.Mark("url-main"), fork)
}

func databases() testCases {
	const exited = "Task hooks-gh-69-7c1f09ab-task0 failed with exit code: 1."
	cloning := withDatabase(ledger.Database{Name: "main", From: "shop-sample"})
	cloned := withDatabase(ledger.Database{Name: "main", From: "shop-sample", Ready: true})
	copyFailed := func(name string, cause fault.Cause) edit {
		return withDatabase(ledger.Database{Name: name, From: "shop-sample", Cause: cause, Message: "It differs each time."})
	}
	dropped := spec.SchemaChange{Action: spec.Dropped, Object: "column", Name: "orders.coupon", Detail: "text"}
	added := spec.SchemaChange{Action: spec.Added, Object: "table", Name: "refunds"}
	return testCases{
		"cloning":        {in(ledger.Deploying), cloning, withDatabase(ledger.Database{Name: "jobs"})},
		"ready":          {cloned, withDatabase(ledger.Database{Name: "jobs", Ready: true})},
		"bad-config":     {because(ledger.Failed, ledger.BadConfig, "a mistake"), copyFailed("main", fault.DatabaseFull)},
		"rehearsed-none": {rehearsed("main", 0)},
		"rehearsed": {rehearsed("main", 4, dropped, added,
			spec.SchemaChange{Action: spec.Changed, Object: "column", Name: "orders.total", Detail: "integer to numeric"},
			spec.SchemaChange{Action: spec.Added, Object: "index", Name: "refunds_pkey"})},
		"rehearsed-more": {rehearsed("main", 75, dropped), rehearsed("jobs", 1, added),
			func(p *ledger.Preview) { p.Databases[1].Rehearsal.Took = 0 }},
		"template-busy": {delayed(ledger.Waiting, fault.TemplateBusy, "1 session"), copyFailed("main", fault.TemplateBusy)},
		"full":          {delayed(ledger.Waiting, fault.DatabaseFull, "No space left on device"), cloning},
		"down":          {delayed(ledger.Waiting, fault.DatabaseDown, "connection refused"), servingEarlier, cloned},
		"down-removing": {
			delayed(ledger.Waiting, fault.DatabaseDown, "connection refused"), because(ledger.Waiting, ledger.Closed), cloned,
		},
		"template-missing": {delayed(ledger.Failed, fault.TemplateMissing, "there is no template shop-sample"), cloning},
		"refused":          {delayed(ledger.Failed, fault.DatabaseRefused, "permission denied to create role"), cloning},
		"copy-failed": {
			in(ledger.Deploying), copyFailed("main", fault.DatabaseFull), copyFailed("jobs", fault.DatabaseFull),
		},
		"migrate-failed":   {hookFailed(spec.Migrate, fault.HookFailed, exited), servingEarlier, cloned},
		"seed-running":     {withHooks, running(spec.Seed), rehearsed("main", 1, added)},
		"seed-failed":      {hookFailed(spec.Seed, fault.HookFailed, exited), cloned},
		"nothing-to-reset": {replied(ledger.ReplyNoDatabase, ledger.VerbReset, "")},
		"reset-one":        {cloned, replied(ledger.ReplyExtraWords, ledger.VerbReset, "main")},
	}
}

func ownSecrets() testCases {
	path := func(fork bool) string { return "projects/314159265358/secrets/" + ownSecret(fork) + "/versions/1" }
	denied := func(fork bool) string {
		return report.Excerpt("Permission denied on secret: " + path(fork) + " for Revision service account " + account + ".")
	}
	return testCases{
		"denied":           {failed(fault.SecretDenied, denied(false))},
		"denied-fork-hook": {fork, hookFailed(spec.Migrate, fault.SecretDenied, denied(true))},
		"missing":          {failed(fault.SecretMissing, report.Excerpt("Secret "+path(false)+" was not found"))},
		"cannot-create": {
			delayed(ledger.Failed, fault.Permission, "Permission 'secretmanager.secrets.create' denied on resource."),
			withDatabase(ledger.Database{Name: "main"}),
		},
	}
}

func TestFiveDatabasesOfSixtyLongChangesFit(t *testing.T) {
	for _, text := range []string{"orders.total", strings.Repeat("é", 75), strings.Repeat("`", 145) + "@evil"} {
		edits := []edit{replied(ledger.ReplyHelp, ledger.VerbHelp, "")}
		for i := range 5 {
			changes := make([]spec.SchemaChange, 60)
			for j := range changes {
				changes[j] = spec.SchemaChange{Action: spec.Dropped, Object: "column", Name: text, Detail: text}
			}
			edits = append(edits, rehearsed(fmt.Sprint("db", i), 100, changes...))
		}
		p := record(edits...)
		for _, body := range []string{report.Comment(p), report.CheckOf(p).Summary} {
			page, folds := outsideCode(t, body), strings.Split(body, "<details>")[1:]
			if len(body) > report.MaxBytes || len(folds) != 5 || strings.Contains(page, "@evil") {
				t.Fatalf("%q: %d bytes and %d folds:\n%s", text, len(body), len(folds), page)
			}
			for _, fold := range folds {
				listed := strings.Count(fold, "\n- dropped column ")
				if listed < 10 || !strings.Contains(fold, fmt.Sprintf("…and %d more\n", 100-listed)) {
					t.Errorf("%d changes are listed, and the rest are not counted:\n%s", listed, fold)
				}
			}
		}
	}
}

func TestMaskHidesWhatOpensAPreviewsDatabase(t *testing.T) {
	value := strings.Repeat("0f", 32)
	socket, address := spec.DatabaseServer{Instance: "p:r:i"}, spec.DatabaseServer{Address: "db:5432", SSLMode: "require"}
	for text, want := range map[string]string{
		"on secret: projects/1/secrets/" + ownSecret(false) + "/versions/1": "on secret: projects/1/secrets/" +
			"previewbot-own-***/versions/1",
		"read " + ownSecret(true) + ", " + ownSecret(false)[:40]: "read previewbot-fork-***, previewbot-own-***",
		"previewbot-own-\x1b[1m" + value[:32]:                    "previewbot-own-***",
		socket.URL("preview_r1_pr2_main", value): "postgresql://preview_r1_pr2_main:***@localhost/preview_r1_pr2_main" +
			"?host=/cloudsql/p:r:i",
		address.URL("shop", "short"):           "postgresql://shop:***@db:5432/shop?sslmode=require",
		"postgres://db/shop?password=hunter2":  "postgres://db/shop?password=***",
		"postgresql://shop:" + value:           "postgresql://shop:***",
		value:                                  "***",
		`{"SESSION":"` + value + `"} ` + value: `{"SESSION":"***"} ***`,
		"shop%3A" + value + "%40db":            "shop%3A***%40db",
		"web@sha256:" + value + " " + value:    "web@sha256:" + value + " ***",
		"GET /v2/web/blobs/sha256/" + value:    "GET /v2/web/blobs/sha256/" + value,
		"pkg.dev/acme/web:" + value:            "pkg.dev/acme/web:" + value,
		"sha512 " + value + value:              "sha512 " + value + value,
	} {
		if got := report.Excerpt(text); got != want {
			t.Errorf("Excerpt(%q) = %q, want %q", text, got, want)
		}
	}
}
