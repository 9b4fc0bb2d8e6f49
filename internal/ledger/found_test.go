package ledger_test

import (
	"strconv"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func TestFoundResourcesAreBoundedAndTheRestComeLater(t *testing.T) {
	const bound = 100
	images := make([]ledger.Resource, 10*bound)
	for i := range images {
		images[i] = ledger.Resource{Kind: ledger.KindImage, Ref: spec.Ref{Name: strconv.Itoa(i)}}
	}
	onEachBackend(t, func(s *store) {
		s.wake(key, ledger.Note{Found: images})
		s.wake(key, ledger.Note{Found: images[bound:]})
		s.equal("after two sweeps", s.get(key).Inbox.Found, images[:bound])

		s.pass(key, ledger.Preview{Resources: images[:bound]})
		s.wake(key, ledger.Note{Found: images[bound:]})
		s.equal("once those are tracked", s.get(key).Inbox.Found, images[bound:2*bound])
	})
}
