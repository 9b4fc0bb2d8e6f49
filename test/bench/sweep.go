package main

import (
	"context"
	"fmt"
	"time"
)

func (b *bench) sweep(ctx context.Context) (result, error) {
	r, err := b.servingTestbed(ctx, "sweep")
	if err != nil {
		return result{}, err
	}
	defer r.close()
	n := size(b, 90, 3)
	if _, err := r.previews(ctx, n); err != nil {
		return result{}, err
	}
	before := r.timeline.Len()
	if err := r.sweepNow(ctx); err != nil {
		return result{}, err
	}
	err = r.awaitIdle(ctx, time.Second)
	calls := figure{name: fmt.Sprintf("A sweep of %d settled previews", n), unit: "calls", goal: atMost(20)}
	calls.add(float64(r.timeline.Len() - before))
	return result{[]figure{calls}, "Sweep: calls to GitHub and Google together, " +
		"with those of any pass that it wakes."}, err
}
