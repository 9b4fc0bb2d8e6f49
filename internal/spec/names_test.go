package spec_test

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/previewbot/previewbot/internal/spec"
)

// A fixed seed makes every run alike. -rapid.seed chooses another.
func init() { _ = flag.Set("rapid.seed", "69") }

var (
	place = spec.Place{Project: "acme-previews", Number: "123456789012", Region: "us-central1"}
	owner = spec.Owner{App: 7, Repo: 42, Number: 69}
)

func drawOwner(t *rapid.T) spec.Owner {
	return spec.Owner{
		App:    rapid.Int64Min(1).Draw(t, "app"),
		Repo:   rapid.Int64Min(1).Draw(t, "repo"),
		Number: rapid.IntRange(1, 1<<31-1).Draw(t, "number"),
	}
}

// Live resources have these names. The bot must compute the same names again if the ledger is lost.
func TestServiceNamesArePinned(t *testing.T) {
	for _, test := range []struct {
		preferred string
		n         int
		want      string
		hashed    bool
	}{
		{"backend-gh-69", 0, "backend-gh-69", false},
		{"My_Shop.web-69-", 0, "my-shop-web-69", false},
		{"69-backend", 0, "p69-backend", false},
		{strings.Repeat("a", 49), 0, strings.Repeat("a", 49), false},
		{strings.Repeat("a", 50), 0, strings.Repeat("a", 42) + "-cc144d", true},
		{"backend-gh-69", 1, "backend-gh-69-f006de", true},
		{"backend-gh-69", 2, "backend-gh-69-ba76ac", true},
	} {
		got, hashed := place.ServiceName(test.preferred, owner.Mark("backend"), test.n)
		if got != test.want || hashed != test.hashed {
			t.Errorf("ServiceName(%q, %d) = %q, %t; want %q, %t", test.preferred, test.n, got, hashed, test.want, test.hashed)
		}
	}
}

func TestOtherNamesArePinned(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{owner.ID(), "r42_pr69"},
		{place.URL("backend-gh-69"), "https://backend-gh-69-123456789012.us-central1.run.app"},
		{place.AccountEmail(owner, 0), "preview-69-04a44612e1@acme-previews.iam.gserviceaccount.com"},
		{spec.Place{Project: "example.com:shop"}.AccountEmail(owner, 0),
			"preview-69-04a44612e1@shop.example.com.iam.gserviceaccount.com"},
		{place.IAPAgent(), "serviceAccount:service-123456789012@gcp-sa-iap.iam.gserviceaccount.com"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestServiceNamesAreLegalStableAndDistinct(t *testing.T) {
	legal := regexp.MustCompile(`^[a-z]([a-z0-9-]{0,47}[a-z0-9])?$`)
	rapid.Check(t, func(t *rapid.T) {
		at := spec.Place{Number: rapid.StringMatching(`[1-9][0-9]{5,18}`).Draw(t, "project number")}
		preferred := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-z0-9_-]{35,70}`)).Draw(t, "preferred")
		marks := drawOwner(t).Mark("web")
		seen := map[string]bool{}
		for n := range 8 {
			name, hashed := at.ServiceName(preferred, marks, n)
			if !legal.MatchString(name) || len(name+"-"+at.Number) > 63 || seen[name] {
				t.Fatalf("candidate %d, %q, is illegal or a repeat", n, name)
			}
			seen[name] = true
			upgraded := marks
			upgraded.Version++
			if again, _ := at.ServiceName(preferred, upgraded, n); again != name {
				t.Fatalf("newer marks turn %q into %q", name, again)
			}
			others := []spec.Marks{marks, marks, marks, marks}
			others[0].App--
			others[1].Repo--
			others[2].Number--
			others[3].Service = "api"
			for _, other := range others {
				if theirs, _ := at.ServiceName(preferred, other, n); hashed && theirs == name {
					t.Fatalf("%+v and %+v share %q", marks, other, name)
				}
			}
		}
	})
}

func TestAccountIDsAreLegalAndDistinct(t *testing.T) {
	legal := regexp.MustCompile(`^[a-z][a-z0-9-]{4,28}[a-z0-9]@`)
	rapid.Check(t, func(t *rapid.T) {
		o := drawOwner(t)
		email := place.AccountEmail(o, 0)
		if !legal.MatchString(email) || email == place.AccountEmail(o, 1) ||
			email == place.AccountEmail(spec.Owner{App: o.App, Repo: o.Repo - 1, Number: o.Number}, 0) {
			t.Fatalf("%q is illegal or not unique", email)
		}
	})
}
