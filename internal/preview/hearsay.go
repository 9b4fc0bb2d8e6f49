package preview

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// The marks of an image or a source are only its name, which any build can
// choose. So a pull request that nothing else vouches for may not exist, and
// what is spent on such hearsay is bounded.

const (
	// hearsayLife is how long such a pull request is asked after.
	hearsayLife = time.Hour
	// maxHearsay is how many are asked after at once.
	maxHearsay = 20
	// maxAdopted is how many resources a record may have and still be given more
	// images and sources. Later sweeps bring the rest.
	maxAdopted = 100
)

func forgeable(r ledger.Resource) bool {
	return r.Kind == ledger.KindImage || r.Kind == ledger.KindSource
}

func vouches(r ledger.Resource) bool { return isService(r) || isJob(r) || isAccount(r) }

// hearsay reports whether no read, event or resource has borne a record out.
func hearsay(rec *ledger.Record) bool {
	return rec.Attempt.Seq == 0 && rec.Inbox.Announced == nil && len(rec.Inbox.Commands) == 0 && !slices.ContainsFunc(rec.Resources, vouches)
}

// boundHearsay leaves out the findings that would make too many such records.
func boundHearsay(s *survey, records map[ledger.Key]*ledger.Record, findings []Finding) []Finding {
	room := maxHearsay
	for _, record := range records {
		if record.Key.Number > 0 && hearsay(record) && slices.ContainsFunc(slices.Concat(record.Resources, record.Inbox.Found), forgeable) {
			room--
		}
	}
	return slices.DeleteFunc(findings, func(f Finding) bool {
		_, open := s.listed[f.Key.Repo].open[f.Key.Number]
		if open || records[f.Key] != nil || slices.ContainsFunc(f.note.Found, func(r ledger.Resource) bool { return !forgeable(r) }) {
			return false
		}
		room--
		return room < 0
	})
}
