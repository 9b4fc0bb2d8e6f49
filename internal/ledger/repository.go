package ledger

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

// Repository is what the pull requests of one repository share.
type Repository struct {
	ID int64 `json:"id"`
	// Omitted counts the complete listings in a row that left it out.
	Omitted int `json:"omitted,omitempty"`
	// Slots holds the pull requests that count against max_previews, and Line
	// those that wait for a slot, first come first.
	Slots []int `json:"slots,omitempty"`
	Line  []int `json:"line,omitempty"`
	// CommentsRead is the time from which the sweep looks for lost commands.
	CommentsRead time.Time `json:"commentsRead,omitzero"`

	Unknown UnknownFields `json:",inline"`
}

// Claim gives a pull request a slot if it is its turn, or else a place in
// line. A preview that exists already gets a slot whatever the limit.
func (r *Repository) Claim(number, limit int, exists bool) (granted, changed bool) {
	if slices.Contains(r.Slots, number) {
		return true, false
	}
	if !slices.Contains(r.Line, number) {
		r.Line, changed = append(r.Line, number), true
	}
	if !exists && !slices.Contains(r.Admissible(limit), number) {
		return false, changed
	}
	r.Release(number)
	r.Slots = append(r.Slots, number)
	return true, true
}

// Release gives up a slot or a place in line.
func (r *Repository) Release(number int) (changed bool) {
	before := len(r.Slots) + len(r.Line)
	is := func(n int) bool { return n == number }
	r.Slots, r.Line = slices.DeleteFunc(r.Slots, is), slices.DeleteFunc(r.Line, is)
	return len(r.Slots)+len(r.Line) != before
}

// Admissible returns those in line for whom a slot is free.
func (r *Repository) Admissible(limit int) []int {
	return r.Line[:min(len(r.Line), max(0, limit-len(r.Slots)))]
}

func (r Repository) id() string { return repositoryID(r.ID) }

func (Repository) index() (group string, expires time.Time) { return "repositories", time.Time{} }

// Clone returns a copy that can be changed without affecting r.
func (r Repository) Clone() Repository {
	r.Slots, r.Line = slices.Clone(r.Slots), slices.Clone(r.Line)
	return r
}

func repositoryID(id int64) string { return "repo-" + strconv.FormatInt(id, 10) }

// Repository returns ErrNotFound for a repository that never had a preview.
func (l *Ledger) Repository(ctx context.Context, id int64) (Repository, error) {
	repo, _, err := l.tables.Repositories.Get(ctx, repositoryID(id))
	return repo, err
}

// Repositories returns every repository that has had a preview.
func (l *Ledger) Repositories(ctx context.Context) ([]Repository, error) {
	return l.tables.Repositories.List(ctx)
}

// UpdateRepository stores what change makes of a repository, if it reports a
// change. It may call change more than once.
func (l *Ledger) UpdateRepository(ctx context.Context, id int64, change func(*Repository) bool) (Repository, error) {
	repo, _, err := update(ctx, l, l.tables.Repositories, repositoryID(id), func(repo *Repository) (bool, error) {
		repo.ID = id
		return change(repo), nil
	})
	return repo, err
}

// Slot is a place under the repository's max_previews, or in line for one. A
// record tracks its slot like a cloud resource, so that a crash cannot leak it.
func Slot() Resource { return Resource{Kind: KindSlot, Ref: spec.Ref{Name: "max_previews"}} }
