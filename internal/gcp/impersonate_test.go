package gcp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/previewbot/previewbot/internal/gcp"
)

func TestAnImpersonatedAccountIsTheDatabaseUser(t *testing.T) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"accessToken": "FAKE"}`)
	}))
	defer tokens.Close()
	operator, err := gcp.Connect(tokens.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	bot, err := operator.Impersonate(t.Context(), "bot@acme.iam.gserviceaccount.com")
	if err != nil {
		t.Fatal(err)
	}
	if user, err := gcp.NewSQLDialer(bot).User(t.Context()); user != "bot@acme.iam" || err != nil {
		t.Errorf("the user is %q, %v; want bot@acme.iam", user, err)
	}
}
