package ledger_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Real time only because a sync.Mutex stops synctest's clock. Once Turn uses a
// channel, move this into a bubble.
func TestAWakeDoesNotWaitForItsTurnPastItsDeadline(t *testing.T) {
	onEachBackend(t, func(s *store) {
		tables := ledger.TablesOn(s.backend)
		replica := ledger.New(tables, time.Now)
		done, err := tables.Records.Turn(s.Context(), key.String())
		if err != nil {
			s.Fatal(err)
		}
		defer done()
		ctx, cancel := context.WithTimeout(s.Context(), 10*time.Millisecond)
		defer cancel()
		if err := replica.Wake(ctx, key, ledger.Note{}); !errors.Is(err, context.DeadlineExceeded) {
			s.Errorf("Wake = %v, want its deadline", err)
		}
	})
}

func TestALatePushEventStillNamesTheReplacedHead(t *testing.T) {
	onEachBackend(t, func(s *store) {
		facts := ledger.Facts{Head: "b", Open: true}
		s.wake(key, ledger.Note{Announced: &ledger.Announcement{Facts: facts, UpdatedAt: start.Add(time.Second)}})
		s.wake(key, ledger.Note{Announced: &ledger.Announcement{Facts: facts, Before: "a", UpdatedAt: start}})
		s.equal("before", s.get(key).Inbox.Announced.Before, "a")
	})
}
