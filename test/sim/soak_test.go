package sim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

var (
	schedules = flag.Uint64("schedules", 2000, "how many seeded schedules TestSoak runs")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed; the others count up from it")
)

// jsonEvery says which seeds pass every value through its JSON: its multiples.
const jsonEvery = 40

// seeded plays one random schedule: a few pull requests in two repositories,
// people acting on them, and faults at any call.
func (b *bench) seeded(seed uint64, planted bug, tracing bool) *world {
	w := b.newWorld(seed, planted, tracing)
	w.storage.allJSON = planted == "" && seed%jsonEvery == 0
	odds := []int{8, 25, 25, 80}[w.random.IntN(4)]
	w.choose = func(at site) mishap {
		if w.random.IntN(odds) == 0 || slices.Contains(at, dropWebhook) && w.random.IntN(4) == 0 {
			return at[w.random.IntN(len(at))]
		}
		return none
	}
	w.deaf = w.random.IntN(10) == 0
	var at time.Duration
	for range 2 + w.random.IntN(8) {
		// Some come within one second, some during a rollout, some long after.
		at += w.between(0, []time.Duration{time.Second, 10 * time.Second, 30 * time.Second, 3 * time.Minute}[w.random.IntN(4)])
		w.after(at, w.someoneActs)
	}
	w.play(at + w.between(0, time.Minute))
	return w
}

func (w *world) someCommit() commit {
	var c commit
	if w.random.IntN(3) == 0 {
		c.breaks = []flaw{atStart, atStart, inBuild, inMigrate, inTeardown}[w.random.IntN(5)]
	}
	if w.random.IntN(2) == 0 {
		c.config = flavour(w.random.IntN(int(flavours)))
	}
	switch n := w.random.IntN(200); {
	case n == 0:
		c.imageAfter = 1000 * time.Hour
	case n < 20:
		c.imageAfter = w.between(0, 30*time.Second)
	}
	return c
}

func (w *world) someoneActs() {
	g := w.github
	if len(g.pulls) == 0 || len(g.pulls) < 4 && w.random.IntN(3) == 0 {
		// Numbers repeat between the repositories, so that names collide.
		repo, number := int64(1+w.random.IntN(4)/3), 1
		for _, p := range g.pulls {
			if p.key.Repo == repo {
				number++
			}
		}
		if !g.repositories[repo-1].removed {
			p := g.open(repo, number, w.someCommit(), w.random.IntN(6) == 0)
			p.cursed = len(g.pulls) == 2 && w.random.IntN(10) == 0
		}
		return
	}
	p := g.pulls[w.random.IntN(len(g.pulls))]
	switch n := w.random.IntN(100); {
	case p.repo.removed:
	case n < 6:
		w.loseLedger()
	case n < 8:
		g.uninstall(p.repo)
	case n < 14:
		w.cloud.squat(fmt.Sprintf("backend-gh-%d", p.key.Number+w.random.IntN(2)))
	case !p.Open:
		g.reopen(p)
	case n < 26:
		verbs := []ledger.Verb{ledger.VerbStop, ledger.VerbDeploy, ledger.VerbRedeploy, ledger.VerbExtend}
		g.say(p, []string{maintainer, maintainer, stranger}[w.random.IntN(3)], verbs[w.random.IntN(len(verbs))])
	case n < 55 && p.Fork:
		g.say(p, []string{maintainer, maintainer, stranger}[w.random.IntN(3)], ledger.VerbApprove)
	case n < 64:
		g.push(p, w.someCommit())
	case n < 70:
		g.toggleDraft(p)
	default:
		g.close(p)
	}
}

func TestSoak(t *testing.T) {
	// The live heap is tiny, so the default would collect all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var (
		next, violations atomic.Uint64
		mu               sync.Mutex
		reached          [mishaps]int
		workers          sync.WaitGroup
	)
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			b := newBench()
			defer b.threads.close()
			for i := next.Add(1) - 1; i < *schedules; i = next.Add(1) - 1 {
				seed := *firstSeed + i
				w := b.seeded(seed, "", false)
				mu.Lock()
				for m, n := range w.reached {
					reached[m] += n
				}
				mu.Unlock()
				if w.violation == "" {
					continue
				}
				if n := violations.Add(1); n == 1 {
					t.Error(b.seeded(seed, "", true).failure(fmt.Sprintf("go test ./test/sim -run TestSoak -schedules 1 -seed %d", seed)))
				} else if n <= 30 {
					t.Errorf("seed %d: %s", seed, w.violation)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d calls without a fault", reached[none])
	for m := none + 1; m < mishaps; m++ {
		t.Logf("%12d times: %v", reached[m], m)
		if reached[m] == 0 && *schedules >= 1000 {
			t.Errorf("no schedule reached the fault %q", m)
		}
	}
	t.Logf("%.0f schedules a second on %d threads", float64(*schedules)/time.Since(began).Seconds(), runtime.GOMAXPROCS(0))
	fmt.Printf("%d schedules, %d violations\n", *schedules, violations.Load())
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	first, second := newBench(), newBench()
	defer first.threads.close()
	defer second.threads.close()
	// The second bench has a past of its own, which must not matter.
	second.seeded(999, "", false)
	var last []string
	for seed := range uint64(50) {
		trace := first.seeded(seed, "", true).trace
		if !slices.Equal(trace, second.seeded(seed, "", true).trace) {
			t.Errorf("seed %d gave two traces", seed)
		}
		if slices.Equal(trace, last) {
			t.Errorf("seeds %d and %d gave one trace", seed-1, seed)
		}
		last = trace
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for planted, invariant := range map[bug]int{
		dropsIntent: 1, ignoresEtags: 2, ignoresVersions: 3, closesOnStaleRead: 4, callsRollingReady: 5, dropsWakes: 6, hidesMarks: 7, hidesComments: 7,
		trustsStrangers: 5, hidesBuilds: 10, hidesStamps: 10,
	} {
		t.Run(string(planted), func(t *testing.T) {
			t.Parallel()
			b := newBench()
			defer b.threads.close()
			for seed := range uint64(50000) {
				if w := b.seeded(seed, planted, false); strings.HasPrefix(w.violation, fmt.Sprintf("invariant %d:", invariant)) {
					t.Logf("seed %d: %s", seed, w.violation)
					return
				}
			}
			t.Errorf("invariant %d never caught it", invariant)
		})
	}
}
