package ledger

import (
	"context"
	"slices"
	"time"
)

const rosterID = "replicas"

// roster lists the replicas that keep due times in memory, each with a lease
// that it renews. When one lease ends, another replica reads the due times
// again, so that nobody has to poll the records.
type roster struct {
	Replicas []Claim `json:"replicas,omitempty"`
}

func (roster) id() string { return rosterID }

func (roster) index() (group string, expires time.Time) { return "replicas", time.Time{} }

// Attendance is what a replica learns when it renews its place in the roster.
type Attendance struct {
	// First means that the ledger had no roster.
	First bool
	// Joined means that the roster lacked this replica.
	Joined bool
	// Inherited means that this replica removed another from the roster, and must take over its work.
	Inherited bool
	// Next is when the first of the other replicas' leases ends, if there is one.
	Next time.Time
}

// Attend renews a replica's place in the roster for term, and removes the
// replicas whose leases have ended.
func (l *Ledger) Attend(ctx context.Context, replica string, term time.Duration) (Attendance, error) {
	var seen Attendance
	_, _, err := update(ctx, l, l.tables.roster, rosterID, func(r *roster) (bool, error) {
		now := l.now()
		seen = Attendance{First: len(r.Replicas) == 0, Joined: true}
		present := []Claim{{Holder: replica, Until: now.Add(term), Term: term}}
		for _, other := range r.Replicas {
			other.rewind(now, term)
			switch {
			case other.Holder == replica:
				seen.Joined = false
			case other.heldAt(now):
				present = append(present, other)
				seen.Next = Earliest(seen.Next, other.Until)
			default:
				seen.Inherited = true
			}
		}
		r.Replicas = present
		return true, nil
	})
	return seen, err
}

// Leave ends a replica's lease in the roster, so that the next replica to
// attend inherits its work.
func (l *Ledger) Leave(ctx context.Context, replica string) error {
	_, _, err := update(ctx, l, l.tables.roster, rosterID, func(r *roster) (bool, error) {
		i := slices.IndexFunc(r.Replicas, func(c Claim) bool { return c.Holder == replica })
		if i >= 0 {
			r.Replicas[i] = Claim{}
		}
		return i >= 0, nil
	})
	return err
}
