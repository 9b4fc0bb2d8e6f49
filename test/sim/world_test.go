package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	app            = 42
	project        = "acme-previews"
	region         = "us-central1"
	runtimeAccount = "runtime@acme-previews.iam.gserviceaccount.com"
	forkAccount    = "forks@acme-previews.iam.gserviceaccount.com"
	gatewayImage   = "gcr.io/acme/bot:1"
	viewer         = "group:dev@example.com"
	// maxPreviews is low enough for pull requests to wait in line.
	maxPreviews = 2
	// settleWithin is how long the world has to settle once the faults stop.
	settleWithin = 3 * time.Hour
)

// bug is a defect planted in a model, to show that the checks can fail.
type bug string

const (
	dropsIntent       bug = "the ledger drops the intent write"
	dropsWakes        bug = "the ledger drops a webhook's write"
	ignoresVersions   bug = "the ledger ignores versions"
	hidesMarks        bug = "the cloud hides marks"
	ignoresEtags      bug = "the cloud ignores etags"
	callsRollingReady bug = "the cloud calls a running rollout ready"
	hidesComments     bug = "GitHub hides our comment"
	hidesBuilds       bug = "the cloud hides builds"
	hidesStamps       bug = "the cloud forgets which commit was migrated"
	trustsStrangers   bug = "GitHub gives everyone write access"
	closesOnStaleRead bug = "a failed read counts as closed"
)

// world is one schedule.
type world struct {
	scheduler
	settings preview.Settings
	parser   *config.Parser
	storage  *storage
	github   *github
	cloud    *cloud
	replicas [2]*life

	bug bug
	// faulty is true until the faults stop, and deaf loses every webhook.
	faulty, deaf, ledgerLost bool
	lives, versions, writes  int
	violation                string
}

// bench is what the schedules on one goroutine share.
type bench struct {
	threads threads
	policy  *config.Policy
	parser  *config.Parser
}

func newBench() *bench {
	policy, err := config.ParsePolicy("policy.yaml", fmt.Appendf(nil,
		"rules:\n  - repositories: [acme/*]\n    secrets: [preview-*]\n    viewers: ['%s']\n    max_previews: %d\n", viewer, maxPreviews))
	if err != nil {
		panic(err)
	}
	return &bench{policy: policy, parser: config.NewParser()}
}

func (b *bench) newWorld(seed uint64, planted bug, tracing bool) *world {
	w := &world{bug: planted, faulty: true, parser: b.parser}
	w.scheduler = scheduler{random: rand.New(rand.NewPCG(seed, 0x5eed)), threads: &b.threads, tracing: tracing, choose: func(site) mishap { return none }}
	w.settings = preview.Settings{
		App: app, Owners: preview.Owners{"acme"}, RuntimeAccount: runtimeAccount, ForkAccount: forkAccount, Policy: b.policy,
		Gateway:      preview.GatewaySettings{Image: gatewayImage, BotURL: "https://bot.example.com"},
		BuildAccount: "builds@acme-previews.iam.gserviceaccount.com",
		Lease:        lease, SweepInterval: sweepInterval,
		Naming: preview.Naming{Place: spec.Place{Project: project, Number: "123456789012", Region: region}, NameTemplate: preview.DefaultNameTemplate},
	}
	w.storage = &storage{w: w}
	b.threads.backend.storage = w.storage
	w.cloud = &cloud{world: w, commits: map[string]string{}, running: map[string][]func(){}, refusesOverlap: w.random.IntN(2) == 0}
	w.github = &github{world: w, commits: map[string]*commit{}, repositories: []*repository{
		{Repository: preview.Repository{ID: 1, Name: "acme/shop"}}, {Repository: preview.Repository{ID: 2, Name: "acme/site"}},
	}}
	return w
}

// writing counts a write to GitHub or Google.
func (w *world) writing() site {
	w.writes++
	return atWrite
}

func (w *world) violate(invariant int, format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf("invariant %d: ", invariant) + fmt.Sprintf(format, args...)
		w.note("VIOLATION of %s", w.violation)
	}
}

// play runs what was scheduled with faults for a time, then lets the world
// settle, and checks it.
func (w *world) play(faultsFor time.Duration) {
	defer w.end()
	for place := range w.replicas {
		w.start(place)
	}
	for w.queue[0].at <= faultsFor && w.violation == "" {
		w.step()
	}
	w.note("the faults stop")
	w.faulty, w.choose = false, func(site) mishap { return none }
	if !w.settle(faultsFor + settleWithin) {
		return
	}
	w.checkSettled()

	writes := w.writes
	w.note("every pull request gets one more pass")
	for _, p := range w.github.pulls {
		w.replicas[0].wake(p.key, ledger.Note{Installation: installation, Unlisted: p.repo.removed}, func() {})
	}
	for until := w.elapsed + 15*time.Second; w.queue[0].at < until; {
		w.step()
	}
	if w.writes > writes {
		w.violate(8, "a pass over a settled world wrote to GitHub or Google")
	}
}

// settle runs until nothing is in flight or due soon, and a sweep that began
// after the last activity found nothing to do.
func (w *world) settle(deadline time.Duration) bool {
	for quietSince := w.elapsed; w.violation == ""; {
		writes, pending := w.writes, w.pending
		w.step()
		if w.writes != writes || pending > 0 {
			quietSince = w.elapsed
		}
		if w.tasks+w.pending == 0 && w.quiet(quietSince) {
			return true
		}
		if w.elapsed > deadline {
			w.violate(7, "the world never settled")
		}
	}
	return false
}

func (w *world) quiet(since time.Duration) bool {
	sweep := w.storage.sweep()
	if sweep == nil {
		return false
	}
	cursed := slices.IndexFunc(w.github.pulls, func(p *pull) bool { return p.cursed })
	if sweep.Last.Started.Sub(epoch) <= since || sweep.Requests != sweep.Handled || sweep.Last.Woken > min(cursed+1, 1) {
		return false
	}
	for _, d := range w.storage.documents {
		record, isRecord := d.value.(*ledger.Record)
		if !isRecord {
			continue
		}
		due := record.Due()
		cursed := record.Key.Number > 0 && w.github.pull(record.Key).cursed
		if !due.IsZero() && due.Before(w.now().Add(24*time.Hour)) && !cursed {
			return false
		}
	}
	return true
}

// end unwinds the tasks that are left, so that their coroutines can be reused.
func (w *world) end() {
	w.tracing = false
	for _, l := range w.replicas {
		l.dead = true
	}
	for w.tasks > 0 {
		w.step()
		for _, l := range w.replicas {
			l.dead = true
		}
	}
}

func (w *world) failure(replay string) string {
	return fmt.Sprintf("%s\n%s\n\n%s\nreplay: %s", w.violation, strings.Join(w.trace, "\n"), w.violation, replay)
}
