package ledger_test

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestASignOutIsKeptUntilItExpires(t *testing.T) {
	onEachBackend(t, func(s *store) {
		check := func(user int64, want string) {
			s.Helper()
			_, err := s.ledger.Purge(s.Context())
			s.is(err, nil)
			last, err := s.ledger.LastSignOut(s.Context(), user)
			s.is(err, nil)
			s.equal("the nonce", last.Nonce, want)
		}
		for _, nonce := range []string{"first", "second"} {
			latest := ledger.SignOut{User: 7, Nonce: nonce, Expires: s.now.Add(time.Hour)}
			s.is(s.ledger.RecordSignOut(s.Context(), latest), nil)
			check(7, nonce)
		}
		check(8, "")
		s.now = s.now.Add(time.Hour)
		check(7, "")
	})
}
