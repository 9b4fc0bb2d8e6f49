package server

import (
	"os"
	"runtime/debug"
)

// TuneMemory suits the collector to a heap that is small between sweeps and
// holds the whole ledger during one: it collects rarely while the heap is small,
// and hard once it nears 100 MiB. GOGC and GOMEMLIMIT override it.
func TuneMemory() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(300)
		debug.SetMemoryLimit(100 << 20)
	}
}
