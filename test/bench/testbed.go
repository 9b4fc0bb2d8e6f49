package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// waitTimeout is the time limit for every wait.
const waitTimeout = 2 * time.Minute

// testbed is one world, with a ledger and a bot.
type testbed struct {
	*sandbox.World
	program  sandbox.Program
	timeline *sandbox.Timeline
	log      *os.File
	bot      *sandbox.Bot
	keep     bool
}

// newTestbed creates a world, but does not start a bot. The caller must close the testbed.
func (b *bench) newTestbed(ctx context.Context, name string, env ...string) (*testbed, error) {
	dir, err := os.MkdirTemp(b.dir, name+"-")
	if err != nil {
		return nil, err
	}
	r := &testbed{keep: b.keep}
	if r.log, err = os.Create(filepath.Join(dir, "bot.log")); err != nil {
		return nil, err
	}
	if r.World, err = sandbox.Start(ctx); err != nil {
		return nil, err
	}
	r.timeline = r.Time(b.delay)
	r.program = sandbox.Program{Binary: b.bin, Dir: dir, Log: r.log}
	r.program.Env = slices.Concat([]string{
		"BOT_LEDGER=sqlite:" + r.ledgerPath(), "BOT_SWEEP_INTERVAL=1h", "BOT_GITHUB_WRITES_PER_MINUTE=600000",
		"BOT_RUN_WRITES_PER_MINUTE=600000",
	}, env, b.env)
	return r, nil
}

// servingTestbed is like newTestbed, but also starts a bot and waits for its first sweep.
func (b *bench) servingTestbed(ctx context.Context, name string, env ...string) (*testbed, error) {
	r, err := b.newTestbed(ctx, name, env...)
	if err != nil {
		return nil, err
	}
	if err := r.serve(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (b *bench) onFirestore() []string {
	return []string{"BOT_LEDGER=firestore:bench" + strings.ToLower(rand.Text()), "FIRESTORE_EMULATOR_HOST=" + b.emulator}
}

func (r *testbed) ledgerPath() string { return filepath.Join(r.program.Dir, "ledger.db") }

func (r *testbed) serve(ctx context.Context) (err error) {
	sweeps := r.sweeps()
	starting, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if r.bot, err = r.Serve(starting, r.program); err != nil {
		return r.explain(err)
	}
	if slices.Contains(r.program.Env, "BOT_QUEUE="+sandbox.Queue) {
		r.ConnectQueue(ctx, r.bot, time.Hour)
	}
	return r.until(ctx, "the first sweep ends", func() bool { return r.sweeps() > sweeps })
}

func (r *testbed) close() {
	if r.bot != nil {
		r.bot.Kill()
	}
	_ = r.Close() // The measurement is already complete.
	_ = r.log.Close()
	if r.keep {
		var text bytes.Buffer
		for _, call := range r.timeline.Since(0) {
			fmt.Fprintln(&text, call.At.UTC().Format("15:04:05.000000"), call.Call)
		}
		if err := os.WriteFile(filepath.Join(r.program.Dir, "calls.log"), text.Bytes(), 0o600); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

func (r *testbed) logged() []byte {
	text, _ := os.ReadFile(r.log.Name()) // On an error, a wait for a log line times out.
	return text
}

func (r *testbed) explain(err error) error {
	text := r.logged()
	return fmt.Errorf("%w; the bot's log ends:\n%s", err, text[max(0, len(text)-1500):])
}

func (r *testbed) sweeps() int { return bytes.Count(r.logged(), []byte(`"sweep finished"`)) }

// sweepNow resends the webhook that added the repository, and waits for the sweep that this webhook triggers.
func (r *testbed) sweepNow(ctx context.Context) error {
	before, deliveries := r.sweeps(), r.GitHub.Deliveries()
	r.GitHub.Deliver(deliveries[slices.IndexFunc(deliveries, func(d fakegithub.Delivery) bool {
		return d.Event == "installation_repositories"
	})])
	return r.until(ctx, "a sweep ends", func() bool { return r.sweeps() > before })
}

func (r *testbed) until(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if err := sandbox.Until(ctx, done); err != nil {
		return r.explain(fmt.Errorf("waiting until %s: %w", what, err))
	}
	return nil
}

// await waits until each pull request's comment reports the state for its head. It returns the latest of those times.
func (r *testbed) await(ctx context.Context, state string, pulls ...*fakegithub.Pull) (last time.Time, _ error) {
	for _, pull := range pulls {
		head := pull.Head()
		err := r.until(ctx, fmt.Sprintf("#%d is %s", pull.Number(), state), func() bool {
			return !r.timeline.ReportedAt(state, head).IsZero()
		})
		if err != nil {
			return last, err
		}
		if at := r.timeline.ReportedAt(state, head); at.After(last) {
			last = at
		}
	}
	return last, nil
}

// awaitIdle waits until the bot has made no call for the given time.
func (r *testbed) awaitIdle(ctx context.Context, quiet time.Duration) error {
	calls, since := r.timeline.Len(), time.Now()
	return r.until(ctx, "the bot is quiet", func() bool {
		if now := r.timeline.Len(); now != calls {
			calls, since = now, time.Now()
		}
		return time.Since(since) >= quiet
	})
}

// finish waits for a state, and then for the writes that follow the comment.
func (r *testbed) finish(ctx context.Context, state string, pulls ...*fakegithub.Pull) (time.Time, error) {
	at, err := r.await(ctx, state, pulls...)
	if err != nil {
		return at, err
	}
	return at, r.awaitIdle(ctx, time.Second)
}

// previews opens pull requests 1 to n, and waits until the bot has published everything for them.
func (r *testbed) previews(ctx context.Context, n int) (pulls []*fakegithub.Pull, _ error) {
	for number := range n {
		pull, err := r.Open(number+1, backend(fakegoogle.Starts))
		if err != nil {
			return nil, err
		}
		pulls = append(pulls, pull)
	}
	_, err := r.finish(ctx, "ready", pulls...)
	return pulls, err
}

// timePush returns the time from a push until the comment reports the given state for that commit.
func (r *testbed) timePush(
	ctx context.Context, pull *fakegithub.Pull, outcome fakegoogle.Outcome, state string,
) (time.Duration, error) {
	began := time.Now()
	if err := r.Push(pull, backend(outcome)); err != nil {
		return 0, err
	}
	at, err := r.finish(ctx, state, pull)
	return at.Sub(began), err
}

func (r *testbed) rollouts(d time.Duration) {
	r.Google.Switch(func(s *fakegoogle.Switches) { s.RolloutTime = d })
}

// backend is a commit with one service, whose image CI has pushed.
func backend(outcome fakegoogle.Outcome) sandbox.Change {
	return sandbox.Change{
		Config: "services:\n  backend:\n    image: " + sandbox.ImageRef("backend", "${sha}") + "\n",
		Images: sandbox.Images{"backend": {Outcome: outcome}},
	}
}

// count counts the calls whose Op has a prefix, such as "run." or "github.".
func count(calls []sandbox.Timed, prefix string) (reads, writes float64) {
	for _, call := range calls {
		switch {
		case !strings.HasPrefix(string(call.Op), prefix):
		case call.Write:
			writes++
		default:
			reads++
		}
	}
	return reads, writes
}
