package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

const (
	// smokeRepository is far above the id of any repository on GitHub.
	smokeRepository = 999_999_999_999_999
	// smokeNumbers keeps a record's number to the nine digits that `bot show` takes.
	smokeNumbers = 999_999_999
)

// smokeRecord tracks what the test build makes, as a closed pull request of a
// repository that does not exist. Doctor holds the record's lease, so a running
// bot leaves the resources alone. Once the lease ends, the bot tears down
// whatever the record still names.
type smokeRecord struct {
	ledger.Preview
	key          ledger.Key
	lease        *ledger.Lease
	stopRenewing context.CancelFunc
}

func openSmokeRecord(ctx context.Context, store *ledger.Ledger, term time.Duration) (*smokeRecord, error) {
	key := ledger.Key{Repo: smokeRepository, Number: 1 + mathrand.IntN(smokeNumbers)} //nolint:gosec // It is no secret.
	if err := store.Wake(ctx, key, ledger.Note{Unlisted: true}); err != nil {
		return nil, err
	}
	lease, before, err := store.Acquire(ctx, key, "doctor-"+rand.Text(), term)
	if err != nil {
		return nil, err
	}
	if lease == nil {
		return nil, errors.New("the bot took the new record first")
	}
	renewing, stop := context.WithCancel(ctx)
	go renew(renewing, lease, term)
	return &smokeRecord{key: key, lease: lease, stopRenewing: stop, Preview: ledger.Preview{
		Handled: before.Inbox.Wakes, Verdict: ledger.Verdict{Reason: ledger.Closed},
	}}, nil
}

func renew(ctx context.Context, lease *ledger.Lease, term time.Duration) {
	for {
		select {
		case <-time.After(term / 3):
			_ = lease.Renew(ctx) // The next write reports a lease that was lost.
		case <-ctx.Done():
			return
		}
	}
}

// intend records resources in the ledger before they are created.
func (r *smokeRecord) intend(ctx context.Context, resources ...ledger.Resource) error {
	for _, resource := range resources {
		resource.Phase, resource.WrittenAt = ledger.Planned, time.Now()
		r.Resources = append(r.Resources, resource)
	}
	return r.lease.Save(ctx, r.Preview)
}

// confirm records that the create of a kind of resource was accepted.
func (r *smokeRecord) confirm(kind ledger.Kind) {
	for i := range r.Resources {
		if r.Resources[i].Kind == kind {
			r.Resources[i].Phase = ledger.Present
		}
	}
}

func (r *smokeRecord) drop(resource ledger.Resource) {
	r.Resources = slices.DeleteFunc(r.Resources, resource.Same)
}

// close releases the lease. The record is then a tombstone, or due for teardown.
func (r *smokeRecord) close(ctx context.Context) error {
	r.stopRenewing()
	if r.Owns() {
		r.DeployDue = time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, cleanUpTime)
	defer cancel()
	_, err := r.lease.Finish(ctx, r.Preview)
	return err
}
