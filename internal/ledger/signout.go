package ledger

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// SignOut is the last time that one GitHub user signed out of the bot.
type SignOut struct {
	User int64 `json:"user"`
	// Nonce differs for each sign-out.
	Nonce string `json:"nonce"`
	// Expires is later than the end of every session that was ended.
	Expires time.Time `json:"expires"`
}

func (s SignOut) id() string { return signOutID(s.User) }

func (s SignOut) index() (group string, expires time.Time) { return "signouts", s.Expires }

func signOutID(user int64) string { return "signout-" + strconv.FormatInt(user, 10) }

// LastSignOut returns the zero SignOut if the ledger has none for the user.
func (l *Ledger) LastSignOut(ctx context.Context, user int64) (SignOut, error) {
	last, _, err := l.tables.SignOuts.Get(ctx, signOutID(user))
	if errors.Is(err, ErrNotFound) {
		return SignOut{}, nil
	}
	return last, err
}

// RecordSignOut replaces a user's last sign-out. Purge drops it once it has expired.
func (l *Ledger) RecordSignOut(ctx context.Context, latest SignOut) error {
	_, _, err := update(ctx, l, l.tables.SignOuts, latest.id(), func(stored *SignOut) (bool, error) {
		*stored = latest
		return true, nil
	})
	return err
}
