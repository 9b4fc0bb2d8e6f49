package gcp

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cloud.google.com/go/auth"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestSQLDialerSaysWhyCloudSQLRefuses(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.URL.Path, "/projects/acme/instances/previews") {
				t.Errorf("the connector asked for %s", r.URL)
			}
			http.Error(w, `{"error": {"message": "not for you"}}`, status)
		}))
		defer api.Close()
		connection, err := Connect(api.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, err = NewSQLDialer(connection).Dial(t.Context(), spec.DatabaseServer{Instance: "acme:europe-west1:previews"})
		if !fault.Is(err, fault.Refused) || !strings.Contains(err.Error(), "roles/cloudsql.client") {
			t.Errorf("status %d: got %v, want a refusal that names the role", status, err)
		}
	}
}

func TestSQLDialerSignsInAsTheServiceAccount(t *testing.T) {
	const account = "bot@acme.iam.gserviceaccount.com"
	for file, want := range map[string]string{
		`{"client_email": "` + account + `"}`: "bot@acme.iam",
		`{"service_account_impersonation_url": "/serviceAccounts/` + account + `:generateAccessToken"}`: "bot@acme.iam",
		`{"type": "authorized_user"}`: "",
	} {
		credentials := auth.NewCredentials(&auth.CredentialsOptions{JSON: []byte(file)})
		got, err := NewSQLDialer(&Connection{credentials: credentials}).User(t.Context())
		if got != want || fault.Is(err, fault.Refused) != (want == "") {
			t.Errorf("%s: got %q and %v, want %q", file, got, err, want)
		}
	}
}
