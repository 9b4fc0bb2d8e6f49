package sqlite_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/ledgertest"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
)

func open(t testing.TB, path string) *sqlite.Backend {
	t.Helper()
	b, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func TestContract(t *testing.T) {
	ledgertest.Run(t, func(t *testing.T) ledger.Backend {
		return open(t, filepath.Join(t.TempDir(), "ledger.db"))
	})
}

// BenchmarkGetPut has 32 writers a core, each with a 4 KiB document of its own.
func BenchmarkGetPut(b *testing.B) {
	backend := open(b, filepath.Join(b.TempDir(), "ledger.db"))
	padding := strings.Repeat("x", 4<<10)
	var writers atomic.Int64
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		doc := ledger.Document{ID: fmt.Sprint("pr-", writers.Add(1)), Group: "previews"}
		var err error
		for i := 0; err == nil && pb.Next(); i++ {
			doc.Body = fmt.Appendf(nil, `[%d,"%s"]`, i, padding)
			if _, err = backend.Put(b.Context(), doc); err == nil {
				doc, err = backend.Get(b.Context(), doc.ID)
			}
		}
		if err != nil {
			b.Error(err)
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "pairs/s")
}

func BenchmarkOpen(b *testing.B) {
	for _, kind := range []string{"new", "existing"} {
		b.Run(kind, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "ledger.db")
			for i := 0; b.Loop(); i++ {
				name := path
				if kind == "new" {
					name = fmt.Sprint(path, i)
				}
				backend, err := sqlite.Open(b.Context(), name)
				if err != nil {
					b.Fatal(err)
				}
				b.StopTimer()
				if err := backend.Close(); err != nil {
					b.Fatal(err)
				}
				b.StartTimer()
			}
		})
	}
}
