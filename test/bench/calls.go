package main

import (
	"context"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func (b *bench) calls(ctx context.Context) (result, error) {
	r, err := b.servingTestbed(ctx, "calls")
	if err != nil {
		return result{}, err
	}
	defer r.close()
	pulls, err := r.previews(ctx, 1)
	if err != nil {
		return result{}, err
	}
	writes := figure{name: "One push: Cloud Run writes", goal: atMost(1)}
	reads := figure{name: "One push: Cloud Run reads"}
	github := figure{name: "One push: GitHub calls", goal: atMost(12)}
	r.rollouts(size(b, 5*time.Second, time.Second))
	for range b.runs {
		before := r.timeline.Len()
		if _, err := r.timePush(ctx, pulls[0], fakegoogle.Starts, "ready"); err != nil {
			return result{}, err
		}
		calls := r.timeline.Since(before)
		read, written := count(calls, "run.")
		reads.add(read)
		writes.add(written)
		read, written = count(calls, "github.")
		github.add(read + written)
	}
	return result{[]figure{writes, reads, github}, "Calls: all from a push with a 5 s rollout until the bot has been " +
		"quiet for a second."}, nil
}
