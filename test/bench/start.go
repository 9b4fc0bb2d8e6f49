package main

import (
	"context"
	"net/http"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func (b *bench) start(ctx context.Context) (result, error) {
	took := figure{name: "Process start to first webhook answered", unit: "ms", goal: under(300)}
	for range b.runs {
		d, err := b.timeStart(ctx)
		if err != nil {
			return result{}, err
		}
		took.add(milliseconds(d))
	}
	return result{[]figure{took}, "Start: from starting the process, with no ledger file yet, " +
		"to a 202 for an opened pull request, tried every 10 ms."}, nil
}

func (b *bench) timeStart(ctx context.Context) (time.Duration, error) {
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return 0, err
	}
	r, err := b.newTestbed(ctx, "start", "BOT_LISTEN="+address)
	if err != nil {
		return 0, err
	}
	defer r.close()
	if _, err := r.Open(1, backend(fakegoogle.Starts)); err != nil {
		return 0, err
	}
	deliveries := r.GitHub.Deliveries()
	r.GitHub.SetWebhookURL("http://" + address + "/webhook")
	cmd := r.Command(ctx, r.program, "serve")
	cmd.Stderr = r.log
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	err = r.until(ctx, "a webhook is accepted", func() bool {
		return r.GitHub.Deliver(deliveries[len(deliveries)-1]).Status == http.StatusAccepted
	})
	took := time.Since(began)
	_ = cmd.Process.Kill() // It may have exited already.
	_ = cmd.Wait()
	return took, err
}
