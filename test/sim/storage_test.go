package sim

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

type cloner[T any] interface{ Clone() T }

type row[T any] struct {
	id      string
	value   T
	version ledger.Version
}

// table is ledger.Table in memory. It is strongly consistent, as both stores are.
type table[T cloner[T]] struct {
	w    *world
	name string
	rows []*row[T]
	// listed leaves tombstones out, and onPut sees each write before it is made.
	listed func(*T) bool
	onPut  func(before, after *T)
}

func (t *table[T]) find(id string) *row[T] {
	for _, r := range t.rows {
		if r.id == id {
			return r
		}
	}
	return nil
}

func (t *table[T]) Get(_ context.Context, id string) (value T, version ledger.Version, err error) {
	err = do(t.w, atLedgerRead, t.name, func() error {
		r := t.find(id)
		if r == nil {
			return ledger.ErrNotFound
		}
		value, version = r.value.Clone(), r.version
		return nil
	})
	return value, version, err
}

func (t *table[T]) Put(_ context.Context, id string, value T, version ledger.Version) (ledger.Version, error) {
	next := &row[T]{id: id, value: value.Clone()}
	return call(t.w, atLedgerWrite, "ledger write", func(bool) (ledger.Version, error) {
		i := slices.IndexFunc(t.rows, func(r *row[T]) bool { return r.id == id })
		var before *T
		var current ledger.Version
		if i >= 0 {
			before, current = &t.rows[i].value, t.rows[i].version
		}
		if current != version && t.w.bug != ignoresVersions {
			return "", ledger.ErrConflict
		}
		if t.onPut != nil {
			t.onPut(before, &next.value)
		}
		t.w.versions++
		next.version = ledger.Version(strconv.Itoa(t.w.versions))
		if i >= 0 {
			t.rows[i] = next
		} else {
			t.rows = append(t.rows, next)
		}
		return next.version, nil
	})
}

func (t *table[T]) List(context.Context) ([]T, error) {
	return call(t.w, atLedgerRead, "ledger list", func(bool) (values []T, _ error) {
		for _, r := range t.rows {
			if t.listed == nil || t.listed(&r.value) {
				values = append(values, r.value.Clone())
			}
		}
		return values, nil
	})
}

// Purge has nothing to drop: no schedule lasts as long as a tombstone.
func (*table[T]) Purge(context.Context, time.Time) (int, error) { return 0, nil }

// Turn lets every writer in, so that the compare-and-swap is all there is.
func (*table[T]) Turn(context.Context, string) (func(), error) { return func() {}, nil }

type storage struct {
	records      *table[ledger.Record]
	repositories *table[ledger.Repository]
	sweeps       *table[ledger.Sweep]
}

func newStorage(w *world) storage {
	return storage{
		records: &table[ledger.Record]{
			w: w, name: "read record", listed: func(r *ledger.Record) bool { return !r.Finished() }, onPut: w.checkRecordWrite,
		},
		repositories: &table[ledger.Repository]{w: w, name: "read repository"},
		sweeps:       &table[ledger.Sweep]{w: w, name: "read sweep"},
	}
}

func (s storage) tables() ledger.Tables {
	return ledger.Tables{Records: s.records, Repositories: s.repositories, Sweeps: s.sweeps}
}

func (s storage) record(key ledger.Key) *ledger.Record {
	for _, r := range s.records.rows {
		if r.value.Key == key {
			return &r.value
		}
	}
	return nil
}
