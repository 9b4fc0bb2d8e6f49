package ledger

import (
	"strconv"

	"github.com/previewbot/previewbot/internal/spec"
)

// Key names a pull request by ids that survive renames and transfers. Number 0
// stands for the repository itself, with its merge queue and its build caches.
type Key struct {
	Repo   int64 `json:"repo"`
	Number int   `json:"number"`
}

// String returns the id of the key's record.
func (k Key) String() string {
	return "pr-" + strconv.FormatInt(k.Repo, 10) + "-" + strconv.Itoa(k.Number)
}

// RepositoryKey names a repository's own record.
func RepositoryKey(repo int64) Key { return Key{Repo: repo} }

// KeyOf returns the key of the record that owns a resource with these marks.
func KeyOf(marks spec.Marks) Key { return Key{Repo: marks.Repo, Number: marks.Number} }

// IsRepository reports whether the key names a repository's own record.
func (k Key) IsRepository() bool { return k.Number == 0 }

// Target is what a key names, and the installation through which to reach it.
type Target struct {
	Key
	Installation int64
}

// WithNumber returns another pull request of the same repository.
func (t Target) WithNumber(number int) Target {
	t.Number = number
	return t
}
