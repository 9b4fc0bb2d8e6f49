package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
)

func TestTimeInLineIsNotTakenFromTheTTL(t *testing.T) {
	const ttl = 2 * time.Hour
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.policy("rules:\n  - {repositories: [acme/*], max_previews: 1}\n")
		h.serve()
		first := h.open(1, backend())
		h.await(first, "ready")
		second := h.open(2, withTopLevel(backend(), "ttl: 2h"))
		h.await(second, "queued")
		h.editRecord(second.Number(), func(p *ledger.Preview) { p.ActiveAt = p.ActiveAt.Add(-ttl / 2) })

		freed := time.Now().Truncate(time.Second)
		first.Close()
		body := h.await(second, "ready").Body
		previews := h.previews()
		isSecond := func(p operator.Preview) bool { return p.Number == second.Number() }
		expires := previews[slices.IndexFunc(previews, isSecond)].ExpiresAt
		if expires.Before(freed.Add(ttl)) {
			t.Errorf("it expires %v after a place was freed, want at least %v", expires.Sub(freed), ttl)
		}
		checkContains(t, body, "Expires on "+expires.UTC().Format("2 January at 15:04"))
	})
}
