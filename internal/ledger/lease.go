package ledger

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrLeaseLost means that a lease ran out or went to another replica.
var ErrLeaseLost = errors.New("the lease was lost")

// Claim is the stored side of a lease.
type Claim struct {
	// Holder is empty once the lease is released.
	Holder string `json:"holder,omitempty"`
	// Epoch rises with every acquisition, and with nothing else.
	Epoch int64 `json:"epoch,omitempty"`
	// Until is when the lease ends or ended.
	Until time.Time `json:"until,omitzero"`
	// Term is how long a held lease lasts from each renewal.
	Term time.Duration `json:"term,omitempty"`
}

func (c Claim) heldAt(now time.Time) bool { return c.Holder != "" && now.Before(c.Until) }

func (c Claim) next(holder string, now time.Time, term time.Duration) Claim {
	return Claim{Holder: holder, Epoch: c.Epoch + 1, Until: now.Add(term), Term: term}
}

func (c Claim) released(now time.Time) Claim { return Claim{Epoch: c.Epoch, Until: now} }

func (c Claim) same(other Claim) bool { return c.Holder == other.Holder && c.Epoch == other.Epoch }

// Lease is the right to write one record's Preview. Its methods are safe for
// concurrent use, so that it can be renewed during a slow call.
type Lease struct {
	ledger *Ledger
	term   time.Duration

	mu      sync.Mutex
	stored  Record
	version Version
}

// Acquire takes a record's lease for term, if the record is due. It returns the
// record as it was before, and a nil lease when there is nothing to do yet or
// another replica is doing it. The holder must be unique to the process.
func (l *Ledger) Acquire(ctx context.Context, key Key, holder string, term time.Duration) (*Lease, Record, error) {
	var before Record
	var taken bool
	stored, version, err := update(ctx, l, l.tables.Records, key.String(), func(record *Record) (bool, error) {
		now := l.now()
		rewound := record.rewind(now, term)
		before = *record
		due := record.Due()
		// A wake from a replica whose clock is ahead counts at once.
		taken = !record.Lease.heldAt(now) && (record.Woken() || !due.IsZero() && !due.After(now))
		if taken {
			record.Lease = record.Lease.next(holder, now, term)
		}
		return taken || rewound, nil
	})
	if err != nil || !taken {
		return nil, before, err
	}
	return &Lease{ledger: l, term: term, stored: stored.Clone(), version: version}, before, nil
}

// Check returns ErrLeaseLost if the lease has run out by this replica's clock.
func (s *Lease) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stored.Lease.heldAt(s.ledger.now()) {
		return ErrLeaseLost
	}
	return nil
}

// Save stores p and extends the lease.
func (s *Lease) Save(ctx context.Context, p Preview) error {
	_, err := s.write(ctx, &p, false)
	return err
}

// Renew extends the lease.
func (s *Lease) Renew(ctx context.Context) error {
	_, err := s.write(ctx, nil, false)
	return err
}

// Finish stores p, releases the lease, and returns the record with whatever
// reached its inbox meanwhile.
func (s *Lease) Finish(ctx context.Context, p Preview) (Record, error) {
	return s.write(ctx, &p, true)
}

func (s *Lease) write(ctx context.Context, p *Preview, release bool) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table, id := s.ledger.tables.Records, s.stored.Key.String()
	done, err := table.Turn(ctx, id)
	if err != nil {
		return Record{}, err
	}
	defer done()
	current, version := s.stored, s.version
	for {
		now := s.ledger.now()
		// Another replica may have rewound the stored end, which is no loss.
		if !current.Lease.same(s.stored.Lease) || !s.stored.Lease.heldAt(now) {
			return Record{}, ErrLeaseLost
		}
		if p != nil {
			current.Preview = *p
			current.Inbox = current.Inbox.without(p)
		}
		current.Lease.Until = now.Add(s.term)
		if release {
			current.Lease = current.Lease.released(now)
		}
		written, err := table.Put(ctx, id, current, version)
		if err == nil {
			s.stored, s.version = current.Clone(), written
			return current, nil
		}
		if !errors.Is(err, ErrConflict) {
			return Record{}, err
		}
		// Someone wrote the inbox, or took the lease.
		current, version, err = table.Get(ctx, id)
		if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDamaged) {
			return Record{}, ErrLeaseLost
		}
		if err != nil {
			return Record{}, err
		}
	}
}
