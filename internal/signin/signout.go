package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/gateway/page"
	"github.com/previewbot/previewbot/internal/ledger"
)

// A session holds the nonce of its user's last sign-out, and copies the nonce into its grants. A sign-out stores a new
// nonce, which ends all earlier sessions and grants. No clocks are compared, so replicas need not agree on the time.

const (
	// SignOutDelay is how long another replica may still accept a session that has ended.
	SignOutDelay = 10 * time.Second
	// signOutLife outlasts every session and grant, with room for a wrong clock.
	signOutLife = SessionLife + time.Hour
)

// knownNonce is a user's nonce, cached from the ledger until a given time.
type knownNonce struct {
	nonce string
	until time.Time
}

// signedOutSince reports whether a user has signed out since a session got its nonce.
func (s *Service) signedOutSince(ctx context.Context, user int64, nonce string) (bool, error) {
	now := s.options.Now()
	if known, ok := s.nonces.Get(user); ok && known.nonce == nonce && now.Before(known.until) {
		return false, nil
	}
	last, err := s.lastNonce(ctx, user)
	if err != nil {
		return false, err
	}
	if last != "" && last != nonce {
		return true, nil
	}
	s.nonces.Add(user, knownNonce{nonce: nonce, until: now.Add(SignOutDelay)})
	return false, nil
}

// signOut keeps the cookies if the ledger fails, so that the user can try again.
func (s *Service) signOut(w http.ResponseWriter, r *http.Request) {
	back := backTo(postedBack(w, r))
	if err := s.endSessions(r); err != nil {
		s.options.Log.WarnContext(r.Context(), "a sign-out could not be stored", slog.Any("error", err))
		page.Page{
			Status: http.StatusServiceUnavailable, Title: "You are still signed in",
			Text:    "The bot's ledger did not answer. Try again in a minute.",
			Buttons: []page.Form{signOutButton(back)},
		}.Write(w)
		return
	}
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, grant.CookiePrefix) {
			http.SetCookie(w, grant.Cookie(cookie.Name, "", -time.Second))
		}
	}
	page.Page{
		Status: http.StatusOK, Title: "You are signed out",
		Text: "Within 30 seconds, that holds for every browser and for the previews that you signed in to. " +
			"You are still signed in to GitHub, so opening one of those pages signs you in again.",
		Links:   []page.Link{s.backLink(back)},
		Buttons: []page.Form{changeAccountButton(back)},
	}.Write(w)
}

// endSessions does nothing for a session that has ended already. Otherwise a
// copy of an old cookie could end its owner's new sessions.
func (s *Service) endSessions(r *http.Request) error {
	current, signedIn, err := s.session(r)
	if err != nil || !signedIn {
		return err
	}
	_, err = s.newNonce(r.Context(), current.User.ID)
	return err
}

// lastNonce returns "" if the user has not signed out recently. A damaged document counts as a new sign-out, because
// nothing shows which sessions the document had ended.
func (s *Service) lastNonce(ctx context.Context, user int64) (string, error) {
	last, err := s.options.Ledger.LastSignOut(ctx, user)
	if errors.Is(err, ledger.ErrDamaged) {
		return s.newNonce(ctx, user)
	}
	return last.Nonce, err
}

func (s *Service) newNonce(ctx context.Context, user int64) (string, error) {
	latest := ledger.SignOut{User: user, Nonce: rand.Text(), Expires: s.options.Now().Add(signOutLife)}
	defer s.nonces.Remove(user)
	return latest.Nonce, s.options.Ledger.RecordSignOut(ctx, latest)
}
