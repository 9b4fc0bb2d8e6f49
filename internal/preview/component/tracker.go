package component

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// ErrForeign means that a name belongs to someone else.
var ErrForeign = errors.New("the resource does not carry our marks")

// MaxCandidates is how many names are tried for one resource.
const MaxCandidates = 8

// Tracker is a component's access to the ledger. The engine implements it. A
// pointer that it returns is valid until a resource is added or dropped.
type Tracker interface {
	// Attempt returns the attempt that the pass works on.
	Attempt() ledger.Attempt
	// Marks returns the marks for a resource of this preview.
	Marks(role string) spec.Marks

	// Lookup returns the entry for r, or nil if r is not tracked.
	Lookup(r ledger.Resource) *ledger.Resource
	// All returns copies of the entries of one kind.
	All(kind ledger.Kind) []ledger.Resource
	// Track returns the entry for r, and adds one in the phase Planned if need be.
	Track(r ledger.Resource) *ledger.Resource
	// Intend tracks r and stores the record. Call it before each write to r.
	Intend(ctx context.Context, r ledger.Resource) (*ledger.Resource, error)
	// Save stores the record, which also proves that the lease is still ours.
	Save(ctx context.Context) error
	// CheckLease fails if the lease has run out. It stores nothing.
	CheckLease() error

	// VerifyMarks returns nil if the marks that were read from r let us change it.
	// If they are someone else's, it drops r and returns ErrForeign.
	VerifyMarks(ctx context.Context, r ledger.Resource, marks spec.Marks, uid string) error
	// NotePresent verifies the marks of a resource that was read, and updates its entry.
	NotePresent(ctx context.Context, r ledger.Resource, seen Observation) error
	// NoteAbsent updates the entry of a resource that a read did not find.
	NoteAbsent(r ledger.Resource)
	// ExplainDenial returns Propagation if a new account or binding explains why
	// something could not run as an account. Otherwise it returns the cause that a
	// person must fix.
	ExplainDenial(cause fault.Cause, account string) fault.Cause
}

// Observation is what a read showed of a resource that has generations.
type Observation struct {
	Marks      spec.Marks
	UID        string
	Generation int64
	// Settled means that the resource's last write has had its effect.
	Settled  bool
	Deleting bool
}

// Claim finds a name that is ours or free. It tries first, and then each
// candidate in turn, for as long as read returns ErrForeign. what names the
// resource in the error for when every name is taken. The resource is then zero.
func Claim(
	what string, first ledger.Resource, candidate func(n int) ledger.Resource, read func(ledger.Resource) error,
) (ledger.Resource, error) {
	var taken []string
	for n, r := 0, first; n <= MaxCandidates; n, r = n+1, candidate(n) {
		if slices.Contains(taken, r.Name) {
			continue
		}
		if err := read(r); !errors.Is(err, ErrForeign) {
			return r, err
		}
		taken = append(taken, r.Name)
	}
	message := fmt.Sprintf("every name for %s is someone else's: %s", what, strings.Join(taken, ", "))
	return ledger.Resource{}, &fault.Error{Kind: fault.Refused, Message: message}
}

// IgnoreForeign returns err unless it is ErrForeign.
func IgnoreForeign(err error) error {
	if errors.Is(err, ErrForeign) {
		return nil
	}
	return err
}
