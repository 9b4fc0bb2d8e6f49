package ledger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

// nameLife is how long a name stays reserved. Old comments still link to it.
const nameLife = 400 * 24 * time.Hour

// ServiceName is the Cloud Run service that a service of preview.yaml has, or had.
type ServiceName struct {
	Role string   `json:"role"`
	Ref  spec.Ref `json:"ref"`
}

// Reservation keeps a service's name, and so its link, for one pull request.
type Reservation struct {
	Ref   spec.Ref  `json:"ref"`
	For   Key       `json:"for"`
	Since time.Time `json:"since"`
}

func (r Reservation) id() string { return reservationID(r.Ref) }

func (r Reservation) index() (group string, expires time.Time) { return "names", r.Since.Add(nameLife) }

// Clone returns a copy of r.
func (r Reservation) Clone() Reservation { return r }

func reservationID(ref spec.Ref) string {
	sum := sha256.Sum256([]byte(ref.Project + "/" + ref.Region + "/" + ref.Name))
	return fmt.Sprintf("name-%x", sum[:16])
}

// ReserveName reserves a name for a pull request, and reports false if another one
// has it. With force, the name is taken from that other pull request.
func (l *Ledger) ReserveName(ctx context.Context, ref spec.Ref, key Key, force bool) (reserved bool, _ error) {
	stored, _, err := update(ctx, l, l.tables.Names, reservationID(ref), func(r *Reservation) (bool, error) {
		if taken := r.For != (Key{}); r.For == key || taken && !force {
			return false, nil
		}
		*r = Reservation{Ref: ref, For: key, Since: l.now()}
		return true, nil
	})
	return stored.For == key, err
}
