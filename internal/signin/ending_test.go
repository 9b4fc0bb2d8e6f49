package signin_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/signin"
)

func (r *rig) LastSignOut(_ context.Context, user int64) (ledger.SignOut, error) {
	if last := r.signOuts[user]; r.options.Now().Before(last.Expires) {
		return last, r.signOutErr
	}
	return ledger.SignOut{}, r.signOutErr
}

func (r *rig) RecordSignOut(_ context.Context, latest ledger.SignOut) error {
	if r.signOutErr == nil || errors.Is(r.signOutErr, ledger.ErrDamaged) {
		r.signOuts[latest.User], r.signOutErr = latest, nil
	}
	return r.signOutErr
}

// copyOf returns another browser with the same cookies.
func (r *rig) copyOf(client *http.Client) *http.Client {
	bot, err := url.Parse(r.options.URL)
	r.must(err)
	other := r.as("nobody")
	other.Jar.SetCookies(bot, client.Jar.Cookies(bot))
	return other
}

func TestSigningOutEndsEveryCopyOnEveryReplica(t *testing.T) {
	r := newRig(t)
	post := url.Values{}
	rita, laptop, sam, gateway := r.as("rita"), r.as("rita"), r.as("sam"), r.as("nobody")
	held := r.grant(rita)
	r.expect(laptop, "/", nil, "200")
	r.expect(sam, "/", nil, "200")
	copied, otherReplica := r.copyOf(rita), r.routes
	r.restart(appKey())
	r.expect(copied, "/", post, "200")

	r.expect(rita, signin.SignOutPath, post, "200 .*signed out")
	r.expect(copied, "/", post, "401")
	r.routes = otherReplica
	r.ahead += signin.SignOutDelay
	r.expect(copied, "/", post, "401")
	r.expect(laptop, "/", post, "401")
	r.expect(gateway, grant.ConfirmPath, held, "403")
	r.expect(sam, "/", post, "200")

	// A new session revives no old one, and an old one cannot end it.
	r.expect(gateway, grant.ConfirmPath, r.grant(rita), "204")
	r.expect(gateway, grant.ConfirmPath, held, "403")
	r.expect(r.copyOf(copied), signin.SignOutPath, post, "200")
	r.ahead += signin.SessionLife - time.Minute
	r.expect(rita, "/", post, "200")
	r.expect(copied, "/", post, "401")
}

func TestAGrantEndsWithItsSession(t *testing.T) {
	r := newRig(t)
	rita := r.as("rita")
	r.expect(rita, "/", nil, "200")
	r.ahead += signin.SessionLife - time.Minute
	held := r.grant(rita)
	r.ahead += time.Minute
	r.expect(rita, grant.ConfirmPath, held, "403")
}

func TestASignOutThatIsNotStoredSaysSo(t *testing.T) {
	r := newRig(t)
	rita := r.as("rita")
	held := r.grant(rita)
	r.signOutErr = errors.New("down")
	r.expect(rita, signin.SignOutPath, url.Values{}, "503 .*still signed in")
	r.ahead += signin.SignOutDelay
	r.expect(rita, "/", nil, "503")
	r.expect(rita, grant.ConfirmPath, held, "503")
	r.signOutErr = nil
	r.expect(rita, signin.SignOutPath, url.Values{}, "200")
	r.expect(rita, grant.ConfirmPath, held, "403")
}

func TestADamagedSignOutEndsOldSessionsAndAllowsNewOnes(t *testing.T) {
	r := newRig(t)
	rita := r.as("rita")
	r.expect(rita, "/", nil, "200")
	r.signOutErr = ledger.ErrDamaged
	r.ahead += signin.SignOutDelay
	r.expect(rita, "/", url.Values{}, "401")
	r.expect(rita, "/", nil, "200")
}

func TestAStoppedPreviewsShareLinkIsNotCalledRevoked(t *testing.T) {
	r := newRig(t)
	link, guest := r.link(), r.as("sam")
	r.expect(guest, "/auth/guest", link, "303")
	r.rec.Verdict.Reason = ledger.Stopped
	r.expect(guest, "/auth/guest", link, "403 .*is not revoked")
	r.expect(guest, r.grantPath(), nil, "403 .*is not revoked")
	r.rec.Verdict.Reason = ledger.Deploy
	r.grant(guest)

	r.rec.Verdict.Reason, r.rec.Controls.Share = ledger.Stopped, ""
	r.expect(guest, "/auth/guest", link, "403 .*no longer works")
	r.expect(guest, r.grantPath(), nil, "403 .*no longer works")
}

func TestOnlyAReaderIsToldTheRepositorysName(t *testing.T) {
	r := newRig(t)
	r.rec.Pull.URL = "https://github.test/acme/shop/pull/69"
	unnamed := func(client *http.Client, path string, form url.Values, status string) {
		t.Helper()
		if page := r.expect(client, path, form, status+" .*"); strings.Contains(page, "acme/shop") {
			t.Errorf("%s names the repository:\n%s", path, page)
		}
	}
	link, guest, sam := r.link(), r.as("gus"), r.as("sam")
	r.expect(guest, "/auth/guest", link, "303")
	r.rec.State = ledger.Deploying
	r.expect(r.as("rita"), r.grantPath(), nil, "503 .*acme/shop")
	unnamed(guest, r.grantPath(), nil, "503")
	for range 20 {
		unnamed(sam, r.grantPath(), nil, "403")
		unnamed(sam, plan.SharePath(r.rec.Key), nil, "(?:403|429)")
		r.ahead += 10 * time.Second
	}
	for range 3 {
		unnamed(sam, r.grantPath(), nil, "(?:403|429)")
	}
	r.rec.Verdict.Reason = ledger.Stopped
	unnamed(guest, "/auth/guest", link, "403")
	r.rec.Controls.Share = ""
	unnamed(guest, "/auth/guest", link, "403")
	unnamed(guest, r.grantPath(), nil, "403")
}

func TestAnIdentityIsVerifiedWithThePublishedKeysAndIsNoGrant(t *testing.T) {
	r := newRig(t)
	guest := r.as("sam")
	r.expect(guest, "/auth/guest", r.link(), "303")
	var keys jose.JSONWebKeySet
	r.must(json.Unmarshal([]byte(r.expect(guest, grant.KeysPath, nil, "200 (.*)")), &keys))
	verify := func(token string, claims any) {
		parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.EdDSA})
		r.must(err)
		r.must(parsed.Claims(keys, claims))
	}
	for viewer, client := range map[string]*http.Client{"github:rita": r.as("rita"), "guest": guest} {
		var held grant.Claims
		var identity grant.Identity
		verify(r.grant(client).Get("grant"), &held)
		verify(held.Identity, &identity)
		r.must(grant.Validate(identity.Claims, r.options.URL, time.Now(), origin+"/_previewbot/identity"))
		if identity.Subject != viewer || identity.Repo != r.rec.Key.Repo || identity.Number != 69 {
			t.Errorf("the identity of %s is %+v", viewer, identity)
		}
		r.expect(client, grant.ConfirmPath, url.Values{"grant": {held.Identity}}, "403")
	}
}
