package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

func (b *bench) webhooks(ctx context.Context) (result, error) {
	figures, err := b.loadLedger(ctx, "SQLite", nil)
	if err != nil {
		return result{}, err
	}
	figures[0].goal, figures[1].goal = atLeast(1000), under(50)
	emulated := []figure{{name: "Webhooks on Firestore's emulator (needs `.ci/with-firestore`)"}}
	if b.emulator != "" {
		emulated, err = b.loadLedger(ctx, "Firestore's emulator", b.onFirestore())
	}
	return result{append(figures, emulated...), "Webhooks: signed `labeled` events for 100 ready previews in turn, " +
		"for 2 s a sample, on kept connections. " +
		"Each is stored before its 202, and meanwhile the bot runs the passes that they wake, " +
		"which read GitHub and Cloud Run. " +
		"The rate is that of 32 senders who never pause. The p99 counts from when each was due to be sent."}, err
}

func (b *bench) loadLedger(ctx context.Context, name string, env []string) ([]figure, error) {
	r, err := b.servingTestbed(ctx, "webhooks", env...)
	if err != nil {
		return nil, err
	}
	defer r.close()
	pulls, err := r.previews(ctx, size(b, 100, 3))
	if err != nil {
		return nil, err
	}
	for _, pull := range pulls {
		pull.Label("triaged")
	}
	l := load{
		url:       r.bot.URL + "/webhook",
		transport: &http.Transport{MaxIdleConnsPerHost: 256},
		span:      size(b, 2*time.Second, 200*time.Millisecond),
	}
	defer l.transport.CloseIdleConnections()
	for _, d := range r.GitHub.Deliveries() {
		if d.Action == "labeled" {
			l.bodies, l.headers = append(l.bodies, d.Body), append(l.headers, r.GitHub.WebhookHeader(d))
		}
	}
	offered := size(b, 1000, 100)
	rate := figure{name: "Webhooks on " + name, unit: "a second"}
	p99 := figure{name: fmt.Sprintf("Webhooks on %s: p99 when offered %d a second", name, offered), unit: "ms"}
	passes := figure{name: "Webhooks on " + name + ": passes run meanwhile, at that rate", unit: "a second"}
	for range b.runs {
		before := r.timeline.Len()
		waits, took, err := l.send(ctx, 256, time.Second/time.Duration(offered))
		if err != nil {
			return nil, r.explain(err)
		}
		read, _ := count(r.timeline.Since(before), string(fakegithub.GetPull))
		p99.add(percentile(waits, 99))
		passes.add(read / took.Seconds())
		if waits, took, err = l.send(ctx, 32, 0); err != nil {
			return nil, r.explain(err)
		}
		rate.add(float64(len(waits)) / took.Seconds())
		if err := r.awaitIdle(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return []figure{rate, p99, passes}, nil
}

// load is a set of webhooks. They are signed in advance, so that sending them uses little CPU.
type load struct {
	url       string
	transport *http.Transport
	span      time.Duration
	bodies    [][]byte
	headers   []http.Header
}

// send returns the latency of each webhook in milliseconds. It sends one webhook per interval.
// If interval is zero, it sends a webhook whenever a sender is free.
func (l *load) send(
	ctx context.Context, senders int, interval time.Duration,
) (_ []float64, took time.Duration, _ error) {
	var sent atomic.Int64
	waits, began := make([][]float64, senders), time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for sender := range senders {
		group.Go(func() error {
			for {
				n, due := sent.Add(1)-1, time.Now()
				if interval > 0 {
					due = began.Add(time.Duration(n) * interval)
				}
				if n > 0 && due.Sub(began) >= l.span {
					return nil
				}
				time.Sleep(time.Until(due))
				if err := l.post(ctx, int(n)%len(l.bodies)); err != nil {
					return err
				}
				waits[sender] = append(waits[sender], milliseconds(time.Since(due)))
			}
		})
	}
	err := group.Wait()
	return slices.Concat(waits...), time.Since(began), err
}

func (l *load) post(ctx context.Context, i int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url, bytes.NewReader(l.bodies[i]))
	if err != nil {
		return err
	}
	request.Header = l.headers[i]
	response, err := l.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusAccepted || !bytes.HasPrefix(answer, []byte("marked"))) {
		err = fmt.Errorf("a webhook was not stored: %d %s", response.StatusCode, answer)
	}
	return err
}
