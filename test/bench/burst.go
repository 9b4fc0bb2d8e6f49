package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func (b *bench) burst(ctx context.Context) (result, error) {
	n, rollout := size(b, 76, 4), size(b, 10*time.Second, time.Second)
	ratio := figure{
		name: fmt.Sprintf("%d pull requests at once: the last ready comment", n), unit: "x one rollout", goal: atMost(1.25),
	}
	reads := figure{name: fmt.Sprintf("%d pull requests at once: Cloud Run reads", n), goal: atMost(500)}
	for range b.runs {
		took, read, err := b.openAtOnce(ctx, n, rollout)
		if err != nil {
			return result{}, err
		}
		ratio.add(took.Seconds() / rollout.Seconds())
		reads.add(read)
	}
	return result{[]figure{ratio, reads}, fmt.Sprintf("At once: one repository, an empty ledger, rollouts of %s. "+
		"Waits on operations count as reads.", rollout)}, nil
}

func (b *bench) openAtOnce(
	ctx context.Context, n int, rollout time.Duration,
) (took time.Duration, reads float64, _ error) {
	r, err := b.servingTestbed(ctx, "burst")
	if err != nil {
		return 0, 0, err
	}
	defer r.close()
	r.rollouts(rollout)
	heads, pulls := make([]string, n), make([]*fakegithub.Pull, n)
	for i := range heads {
		if heads[i], err = r.Commit(r.Repo, backend(fakegoogle.Starts)); err != nil {
			return 0, 0, err
		}
	}
	before, began := r.timeline.Len(), time.Now()
	var opening sync.WaitGroup
	for i, head := range heads {
		opening.Go(func() { pulls[i] = r.Repo.Open(fakegithub.Proposal{Number: i + 1, Head: head}) })
	}
	opening.Wait()
	last, err := r.finish(ctx, "ready", pulls...)
	reads, _ = count(r.timeline.Since(before), "run.")
	return last.Sub(began), reads, err
}
