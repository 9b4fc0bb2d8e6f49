package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"time"
)

// ErrUnreadable marks a document that this build must leave alone: one of a
// newer format, or one that is damaged.
var ErrUnreadable = errors.New("unreadable ledger document")

// Table stores values of one type, with the guarantees of a Backend.
type Table[T any] interface {
	Get(ctx context.Context, id string) (T, Version, error)
	Put(ctx context.Context, id string, value T, version Version) (Version, error)
	// List returns the values that are not tombstones. If some are unreadable
	// it returns the others, with an error that wraps ErrUnreadable.
	List(ctx context.Context) ([]T, error)
	// Purge drops tombstones that have expired, and counts them.
	Purge(ctx context.Context, now time.Time) (int, error)
	// Turn makes this process's writers of one id take turns, which only saves
	// them from retrying against each other.
	Turn(ctx context.Context, id string) (done func(), _ error)
}

// Tables is a whole ledger's storage.
type Tables struct {
	Records      Table[Record]
	Repositories Table[Repository]
	Sweeps       Table[Sweep]
}

// TablesOn stores each value as one versioned JSON document.
func TablesOn(backend Backend) Tables {
	return Tables{
		Records:      newDocuments[Record](backend, "previews"),
		Repositories: newDocuments[Repository](backend, "repositories"),
		Sweeps:       newDocuments[Sweep](backend, "sweeps"),
	}
}

type indexed interface {
	index() (group string, expires time.Time)
}

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

type documents[T indexed] struct {
	backend Backend
	group   string
	seed    maphash.Seed
	turns   [1024]chan struct{}
}

func newDocuments[T indexed](backend Backend, group string) *documents[T] {
	d := &documents[T]{backend: backend, group: group, seed: maphash.MakeSeed()}
	for i := range d.turns {
		d.turns[i] = make(chan struct{}, 1)
	}
	return d
}

func (d *documents[T]) Get(ctx context.Context, id string) (value T, _ Version, _ error) {
	doc, err := d.backend.Get(ctx, id)
	if err != nil {
		return value, "", err
	}
	value, err = decode[T](doc)
	return value, doc.Version, err
}

func decode[T any](doc Document) (T, error) {
	var stored envelope[T]
	var none T
	// A value of another shape does not stop Unmarshal from reading Format.
	err := json.Unmarshal(doc.Body, &stored)
	switch {
	case stored.Format > Format:
		return none, fmt.Errorf("%w: %s has format %d and this version of Previewbot reads up to %d: upgrade it",
			ErrUnreadable, doc.ID, stored.Format, Format)
	case err != nil:
		return none, fmt.Errorf("%w: %s: %w", ErrUnreadable, doc.ID, err)
	case stored.Format < 1:
		return none, fmt.Errorf("%w: %s has no format version", ErrUnreadable, doc.ID)
	}
	return stored.Value, nil
}

func (d *documents[T]) Put(ctx context.Context, id string, value T, version Version) (Version, error) {
	body, err := json.Marshal(envelope[T]{Format: Format, Value: value})
	if err != nil {
		return "", fmt.Errorf("encode %s: %w", id, err)
	}
	group, expires := value.index()
	return d.backend.Put(ctx, Document{ID: id, Group: group, Expires: expires, Body: body, Version: version})
}

func (d *documents[T]) List(ctx context.Context) ([]T, error) {
	docs, err := d.backend.List(ctx, d.group)
	if err != nil {
		return nil, err
	}
	values := make([]T, 0, len(docs))
	var unreadable []error
	for i, doc := range docs {
		docs[i].Body = nil // A long list is not held in both forms at once.
		value, err := decode[T](doc)
		if err != nil {
			unreadable = append(unreadable, err)
			continue
		}
		values = append(values, value)
	}
	return values, errors.Join(unreadable...)
}

func (d *documents[T]) Purge(ctx context.Context, now time.Time) (purged int, _ error) {
	const batch = 500
	docs, err := d.backend.Expired(ctx, now, batch)
	if err != nil {
		return 0, err
	}
	for _, doc := range docs {
		if _, err := decode[T](doc); err != nil {
			continue
		}
		// A conflict means that the pull request has just been reopened.
		if err := d.backend.Delete(ctx, doc.ID, doc.Version); err == nil {
			purged++
		} else if !errors.Is(err, ErrConflict) {
			return purged, err
		}
	}
	return purged, nil
}

func (d *documents[T]) Turn(ctx context.Context, id string) (func(), error) {
	turn := d.turns[maphash.String(d.seed, id)%uint64(len(d.turns))]
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// update reads a value, or starts from the zero one, and stores what change
// makes of it. It starts again for as long as others write in between; each
// such round means that one of them got through.
func update[T any](ctx context.Context, table Table[T], id string, change func(*T) (write bool, _ error)) (value T, _ Version, _ error) {
	done, err := table.Turn(ctx, id)
	if err != nil {
		return value, "", err
	}
	defer done()
	for {
		value, version, err := table.Get(ctx, id)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return value, "", err
		}
		if write, err := change(&value); err != nil || !write {
			return value, version, err
		}
		version, err = table.Put(ctx, id, value, version)
		if !errors.Is(err, ErrConflict) {
			return value, version, err
		}
	}
}
