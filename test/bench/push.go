package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func (b *bench) push(ctx context.Context) (result, error) {
	figures := []figure{
		{name: "Push to ready comment, with WaitOperation", unit: "x the rollout", goal: atMost(1.05)},
		{name: "Push to ready comment, without WaitOperation", unit: "x the rollout", goal: atMost(1.05)},
	}
	var both errgroup.Group
	for i, mode := range []fakegoogle.WaitMode{fakegoogle.WaitBlocks, fakegoogle.WaitUnimplemented} {
		both.Go(func() error { return b.timePushes(ctx, mode, &figures[i]) })
	}
	return result{figures, "Push: from the push to the edit of the comment, on a ready preview whose new image exists. " +
		"Rollouts are spread over 4 to 7 s, off the whole seconds, so that no rhythm of polling is favoured."}, both.Wait()
}

func (b *bench) timePushes(ctx context.Context, mode fakegoogle.WaitMode, ratio *figure) error {
	r, err := b.servingTestbed(ctx, "push")
	if err != nil {
		return err
	}
	defer r.close()
	r.Google.Switch(func(s *fakegoogle.Switches) { s.Wait = mode })
	pulls, err := r.previews(ctx, 1)
	if err != nil {
		return err
	}
	// Steps of the golden ratio spread any number of samples evenly.
	const span, step = 3 * time.Second, 1854 * time.Millisecond
	for run := range time.Duration(b.runs) {
		rollout := (4*time.Second + (run+1)*step%span) / size[time.Duration](b, 1, 4)
		r.rollouts(rollout)
		took, err := r.timePush(ctx, pulls[0], fakegoogle.Starts, "ready")
		if err != nil {
			return err
		}
		ratio.add(took.Seconds() / rollout.Seconds())
	}
	return nil
}
