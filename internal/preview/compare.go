package preview

import (
	"cmp"
	"maps"
	"slices"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Finding is a pull request about which GitHub, the ledger and the cloud
// disagree.
type Finding struct {
	Key ledger.Key
	// Repository is OWNER/NAME, if that is known.
	Repository string
	Why        string
	note       ledger.Note
}

// compare is pure, and returns its findings in order.
func (m *Manager) compare(s *survey) []Finding {
	records := make(map[ledger.Key]*ledger.Record, len(s.records))
	for i := range s.records {
		records[s.records[i].Key] = &s.records[i]
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(records)), maps.Keys(s.marked))
	for id, repo := range s.listed {
		for number := range repo.open {
			keys = append(keys, ledger.Key{Repo: id, Number: number})
		}
	}
	for id, repo := range s.repositories {
		for _, number := range slices.Concat(repo.Slots, repo.Line) {
			keys = append(keys, ledger.Key{Repo: id, Number: number})
		}
	}
	slices.SortFunc(keys, compareKeys)

	var findings []Finding
	for _, key := range slices.Compact(keys) {
		if finding := m.examine(s, key, records[key]); finding.Why != "" {
			findings = append(findings, finding)
		}
	}
	return slices.Concat(boundHearsay(s, records, findings), s.mergeGroups, s.lost.findings)
}

func compareKeys(a, b ledger.Key) int {
	return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Number, b.Number))
}

func sortedKeys(a, b map[ledger.Key][]ledger.Resource) []ledger.Key {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(keys, compareKeys)
	return slices.Compact(keys)
}

// examine compares one pull request. The record is nil if there is none, or
// only a tombstone.
func (m *Manager) examine(s *survey, key ledger.Key, record *ledger.Record) Finding {
	repo, listed := s.listed[key.Repo]
	f := Finding{Key: key, Repository: repo.Name, note: ledger.Note{Installation: repo.installation, Found: untracked(s, key, record)}}
	if record != nil {
		f.Repository = cmp.Or(f.Repository, record.Pull.Repository)
	}
	if listed {
		f.note.Listed = &ledger.Listing{Repository: repo.Name, Private: repo.Private}
	}
	f.note.Unlisted = s.omissions(key.Repo) >= omissionsToUnlist

	pull, open := repo.open[key.Number]
	switch {
	case len(f.note.Found) > 0:
		f.Why = "the ledger does not name its " + string(f.note.Found[0].Kind) + " " + f.note.Found[0].Name
	case record == nil:
		// No ttl could make up for longer than max_ttl, so its config is not read.
		if open && !repo.Archived && s.began.Sub(pull.UpdatedAt) < m.Policy.Rule(repo.Name).MaxTTL {
			f.Why = "it is open and has no record"
		}
	case f.note.Unlisted && (!record.Inbox.Unlisted || !record.Verdict.Reason.Final()):
		f.Why = "no installation lists its repository"
	case listed && (record.Inbox.Unlisted || record.Inbox.Installation != repo.installation):
		f.Why = "its repository is under another installation"
	case listed && record.Pull.Open && repo.Private != record.Pull.Private && !record.Verdict.Reason.Final():
		f.Why = "its repository was made private or public"
	case record.Woken() || key.Number == 0:
		// A pass is on its way, and sees more than a listing does. A held lease is
		// no such promise: its pass may only be reporting.
	default:
		f.Why = cmp.Or(pullDiffers(record, repo), resourcesDiffer(s, record, m.Place.Project, m.Place.Region), m.slotDiffers(s, record))
		if f.Why == "" && record.Settings != m.Fingerprint && record.HasReported && record.Pull.Open && !record.Verdict.Reason.Final() {
			f.Why = "the settings or the policy changed"
		}
	}
	return f
}

// untracked returns what a pull request has that its record does not name.
func untracked(s *survey, key ledger.Key, record *ledger.Record) (found []ledger.Resource) {
	has := s.marked[key]
	if repo := s.repositories[key.Repo]; slices.Contains(repo.Slots, key.Number) || slices.Contains(repo.Line, key.Number) {
		has = append(slices.Clip(has), ledger.Slot())
	}
	for _, r := range has {
		if record != nil && len(record.Resources) >= maxAdopted && forgeable(r) {
			continue
		}
		if record == nil || record.Resource(r) == nil && (!record.Woken() || !slices.ContainsFunc(record.Inbox.Found, r.Same)) {
			found = append(found, ledger.Resource{Kind: r.Kind, Ref: r.Ref, Role: r.Role})
		}
	}
	return found
}

func pullDiffers(record *ledger.Record, repo listedRepository) string {
	known := record.Pull
	pull, open := repo.open[record.Key.Number]
	switch {
	case repo.open == nil:
		return ""
	case !open && known.Open:
		return "it is not among the open pull requests"
	case !open:
		return ""
	case !pull.Equal(known.Facts) || record.Verdict.Reason.Final():
		return "it changed on GitHub"
	case repo.Name != known.Repository:
		return "its repository was renamed"
	default:
		return ""
	}
}

func resourcesDiffer(s *survey, record *ledger.Record, project, region string) string {
	for _, r := range record.Resources {
		// A listing says nothing of other places, or of what was written since.
		if !slices.Contains(s.listedKinds, r.Kind) || r.Project != project || r.Region != "" && r.Region != region || r.WrittenAt.After(s.began) {
			continue
		}
		has := s.marked[record.Key]
		if len(record.FormerApps) > 0 {
			has = slices.Concat(has, s.markedByOthers[record.Key])
		}
		switch i := slices.IndexFunc(has, r.Same); {
		case i < 0 && isAccount(r) && s.began.Sub(r.WrittenAt) < hiddenFor:
		case i < 0 && r.Phase == ledger.Present:
			return "its " + string(r.Kind) + " " + r.Name + " is missing"
		case i >= 0 && (has[i].UID != r.UID || has[i].Generation > r.Generation):
			return "its " + string(r.Kind) + " " + r.Name + " was changed"
		}
	}
	return ""
}

func (m *Manager) slotDiffers(s *survey, record *ledger.Record) string {
	repo, number := s.repositories[record.Key.Repo], record.Key.Number
	switch {
	case record.Resource(ledger.Slot()) == nil:
		return ""
	case record.Verdict.Reason != ledger.AtCap:
		if !slices.Contains(repo.Slots, number) && !record.Verdict.Reason.Removes() {
			return "it does not count against max_previews"
		}
	case !slices.Contains(repo.Line, number) || slices.Contains(repo.Admissible(m.Policy.Rule(record.Pull.Repository).MaxPreviews), number):
		return "it is waiting for a slot that may be free"
	}
	return ""
}
