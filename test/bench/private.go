package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// accountQuota is Google's default limit on the service accounts of a project.
const accountQuota = 100

// firstPreview is what a private repository's first preview cost.
type firstPreview struct {
	rollouts, runWrites, accounts float64
}

func (b *bench) private(ctx context.Context) (result, error) {
	const name = "A private repository's first preview"
	ratio := figure{name: name, unit: "x one rollout", goal: atMost(1.05)}
	writes := figure{name: name + ": Cloud Run writes", goal: atMost(1)}
	accounts := figure{name: name + ": service accounts", goal: atMost(0)}
	for range b.runs {
		got, err := b.timeFirstPreview(ctx, backend(fakegoogle.Starts))
		if err != nil {
			return result{}, err
		}
		ratio.add(got.rollouts)
		writes.add(got.runWrites)
		accounts.add(got.accounts)
	}
	return result{[]figure{ratio, writes, accounts}, "Private: from the opening of the pull request to the ready " +
		"comment, with 10 s rollouts. The guard is a real process, and starts after those 10 s. A new account can be " +
		"used after 2 minutes, and a new invoker binding works after 2 minutes. Bindings count as Cloud Run writes."}, nil
}

// separate takes one sample, because IAM's delays decide the figure.
func (b *bench) separate(ctx context.Context) (result, error) {
	const name = "The same with a separate gateway"
	change := backend(fakegoogle.Starts)
	change.Config += "    cpu: 8\n    memory: 4Gi\n"
	got, err := b.timeFirstPreview(ctx, change, "BOT_SEPARATE_GATEWAYS=true")
	return result{[]figure{
		{name: name, unit: "x one rollout", samples: []float64{got.rollouts}},
		{name: name + ": Cloud Run writes", samples: []float64{got.runWrites}},
		{name: name + ": service accounts", samples: []float64{got.accounts}},
	}, "Separate: as for private, with BOT_SEPARATE_GATEWAYS and a service whose 8 CPUs leave no room for the guard."}, err
}

// privateTestbed starts a bot with sign-in, for a private repository. The caller must close the testbed.
func (b *bench) privateTestbed(ctx context.Context, name string, env ...string) (*testbed, error) {
	r, err := b.newTestbed(ctx, name, env...)
	if err != nil {
		return nil, err
	}
	r.Repo.MakePrivate()
	policy := filepath.Join(r.program.Dir, "policy.yaml")
	r.program.Env = append(r.program.Env, "BOT_POLICY="+policy)
	err = os.WriteFile(policy, []byte("rules: [{repositories: [acme/*], max_cpu: 8, max_previews: 500}]\n"), 0o600)
	if err == nil {
		r.program, err = r.WithGateway(ctx, r.program)
	}
	if err == nil {
		err = r.serve(ctx)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (b *bench) timeFirstPreview(ctx context.Context, change sandbox.Change, env ...string) (firstPreview, error) {
	rollout, delay := size(b, 10*time.Second, time.Second), size(b, 2*time.Minute, time.Second)
	r, err := b.privateTestbed(ctx, "private", env...)
	if err != nil {
		return firstPreview{}, err
	}
	defer r.close()
	r.Google.Switch(func(s *fakegoogle.Switches) {
		s.RolloutTime, s.Accounts = rollout, fakegoogle.AccountSwitches{ActAsDelay: delay, HoldInvokerGrants: true}
	})
	before, began := r.timeline.Len(), time.Now()
	pull, err := r.Open(1, change)
	if err != nil {
		return firstPreview{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, 2*delay+waitTimeout)
	defer cancel()
	var bound time.Time
	err = sandbox.Until(waiting, func() bool {
		if bound.IsZero() && len(r.Google.Invokers("backend-gh-1")) > 0 {
			bound = time.Now()
		}
		if !bound.IsZero() && time.Since(bound) >= delay {
			r.Google.Switch(func(s *fakegoogle.Switches) { s.Accounts.HoldInvokerGrants = false })
		}
		return !r.timeline.ReportedAt("ready", pull.Head()).IsZero()
	})
	if err != nil {
		return firstPreview{}, r.explain(fmt.Errorf("waiting for the first preview: %w", err))
	}
	ready, err := r.finish(ctx, "ready", pull)
	if err != nil {
		return firstPreview{}, err
	}
	var accepted []sandbox.Timed
	for _, call := range r.timeline.Since(before) {
		if call.Status == http.StatusOK {
			accepted = append(accepted, call)
		}
	}
	_, writes := count(accepted, "run.")
	got := firstPreview{ready.Sub(began).Seconds() / rollout.Seconds(), writes, float64(len(r.Google.Accounts()))}
	return got, r.checkOpens(ctx, sandbox.ReportOn(pull).Body)
}

// checkOpens signs in at a comment's link, and checks that the application answers.
func (r *testbed) checkOpens(ctx context.Context, comment string) error {
	_, link, _ := strings.Cut(comment, "[Visit preview](")
	link, _, _ = strings.Cut(link, ")")
	seen, err := sandbox.NewVisitor().Open(ctx, link)
	if err == nil && !strings.HasPrefix(seen.Body, "backend-gh-1-") {
		err = fmt.Errorf("the link %s answered %d: %s", link, seen.Status, seen.Body)
	}
	return err
}

// crowd counts and does not time anything.
func (b *bench) crowd(ctx context.Context) (result, error) {
	n := size(b, 500, 4)
	r, err := b.privateTestbed(ctx, "crowd")
	if err != nil {
		return result{}, err
	}
	defer r.close()
	r.Google.Switch(func(s *fakegoogle.Switches) { s.Accounts.Quota = accountQuota })
	if _, err := r.Google.PushImage(sandbox.GatewayImage, fakegoogle.Image{}); err != nil {
		return result{}, err
	}
	pulls, err := r.previews(ctx, n)
	if err != nil {
		return result{}, err
	}
	var linked float64
	for _, pull := range pulls {
		id := fmt.Sprint("backend-gh-", pull.Number())
		isGuarded := len(r.Google.Serving(id).GetContainers()) == 2 && r.Google.Service(id).GetInvokerIamDisabled()
		if isGuarded && strings.Contains(sandbox.ReportOn(pull).Body, r.Google.Origin(id)) {
			linked++
		}
	}
	name := fmt.Sprintf("%d private previews in one project: ", n)
	return result{[]figure{
		{name: name + "ready, with a guard and a link", goal: atLeast(float64(n)), samples: []float64{linked}},
		{name: name + "services", goal: atMost(float64(n)), samples: []float64{float64(len(r.Google.ServiceIDs()))}},
		{name: name + "service accounts", goal: atMost(0), samples: []float64{float64(len(r.Google.Accounts()))}},
	}, fmt.Sprintf("Crowd: the project may have %d service accounts. No guard runs as a process.", accountQuota)}, nil
}
