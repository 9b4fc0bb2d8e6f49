package firestore_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/firestore"
	"github.com/previewbot/previewbot/internal/ledger/ledgertest"
)

// open needs FIRESTORE_EMULATOR_HOST to be set.
func open(t *testing.T, database, collection string) *firestore.Backend {
	t.Helper()
	b, err := firestore.Open(t.Context(), "previewbot-test", database, collection)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestContract(t *testing.T) {
	ledgertest.FirestoreEmulator(t)
	ledgertest.Run(t, func(t *testing.T) ledger.Backend { return open(t, "", rand.Text()) })
}

func TestDatabaseAndCollectionNameALedger(t *testing.T) {
	ledgertest.FirestoreEmulator(t)
	collection := rand.Text()
	first := open(t, "", collection)
	defer first.Close()
	if _, err := first.Put(t.Context(), ledger.Document{ID: "a", Body: []byte(`{}`)}); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		database, collection string
		want                 error
	}{
		{"", collection, nil},
		{"(default)", collection, nil},
		{"other", collection, ledger.ErrNotFound},
		{"", rand.Text(), ledger.ErrNotFound},
	} {
		b := open(t, test.database, test.collection)
		defer b.Close()
		if _, err := b.Get(t.Context(), "a"); !errors.Is(err, test.want) {
			t.Errorf("Get in database %q, collection %s: got error %v, want %v", test.database, test.collection, err, test.want)
		}
	}
}

func TestOpenNamesABadSetting(t *testing.T) {
	serve(t, &server{})
	for _, test := range []struct{ project, database, collection, want string }{
		{"", "", "ledger", "the project"},
		{"acme", "a/b", "ledger", "the database"},
		{"acme", "", "", "the collection"},
		{"acme", "", "a/b/c", "the collection"},
	} {
		_, err := firestore.Open(t.Context(), test.project, test.database, test.collection)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf(
				"Open(%q, %q, %q) = %v, want an error about %s",
				test.project,
				test.database,
				test.collection,
				err,
				test.want,
			)
		}
	}
}
