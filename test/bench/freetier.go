package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// documents counts what Firestore bills: reads, writes and deletes.
type documents [3]float64

func operations() []string { return []string{"read", "write", "delete"} }

// day returns the cost of 200 pushes, 50 pull requests opened and closed, and 288 sweeps. The record of a closed
// pull request is deleted days later, so that delete is added to the total and not measured.
func day(push, openAndClose, sweep documents) (total documents) {
	for i := range total {
		total[i] = 200*push[i] + 50*openAndClose[i] + 288*sweep[i]
	}
	total[2] += 50
	return total
}

func (b *bench) freeTier(ctx context.Context) (result, error) {
	var push, latePush, openAndClose, sweep documents
	var both errgroup.Group
	both.Go(func() error {
		return b.metered(ctx, 1, func(m *meter) (err error) {
			latePush, err = m.count(ctx, func() error { return m.pushAhead(ctx, size(b, 2*time.Minute, 2*time.Second)) })
			return err
		})
	})
	both.Go(func() error {
		return b.metered(ctx, size(b, 50, 3), func(m *meter) (err error) {
			if sweep, err = m.count(ctx, func() error { return m.sweepNow(ctx) }); err != nil {
				return err
			}
			if push, err = m.count(ctx, func() error { return m.pushAhead(ctx, 0) }); err != nil {
				return err
			}
			openAndClose, err = m.count(ctx, func() error { return m.openAndClose(ctx) })
			return err
		})
	})
	if err := both.Wait(); err != nil {
		return result{}, err
	}
	var figures []figure
	for i, free := range (documents{50_000, 20_000, 20_000}) {
		unit := operations()[i] + "s"
		figures = append(figures,
			figure{"Firestore, a day with images ready", unit, atMost(free), []float64{day(push, openAndClose, sweep)[i]}},
			figure{
				"Firestore, a day with two minutes' wait for each pushed image",
				unit,
				atMost(free),
				[]float64{day(latePush, openAndClose, sweep)[i]},
			})
	}
	return result{figures, fmt.Sprintf("Firestore: the bot's own count of documents, "+
		"in queue mode with 10 s rollouts, on the emulator if there is one. "+
		"As [reads writes deletes], a push took %v, one that waited for its image %v, an open and close %v, "+
		"and a requested sweep of 50 previews %v. "+
		"A day is 200 pushes, 50 opens and closes with the later delete of their records, and 288 sweeps.",
		push, latePush, openAndClose, sweep)}, nil
}

// meter is a testbed with ready previews. It counts the bot's ledger operations.
type meter struct {
	*testbed
	metrics string
	pulls   []*fakegithub.Pull
	quiet   time.Duration
}

func (b *bench) metered(ctx context.Context, previews int, use func(*meter) error) error {
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return err
	}
	env := append(sandbox.QueueEnv(), "BOT_METRICS_LISTEN="+address)
	if b.emulator != "" {
		env = append(env, b.onFirestore()...)
	}
	m := &meter{metrics: "http://" + address + "/metrics", quiet: size(b, 6*time.Second, time.Second)}
	if m.testbed, err = b.servingTestbed(ctx, "freetier", env...); err != nil {
		return err
	}
	defer m.close()
	if m.pulls, err = m.previews(ctx, previews); err != nil {
		return err
	}
	m.rollouts(size(b, 10*time.Second, time.Second))
	if err := m.awaitIdle(ctx, m.quiet); err != nil {
		return err
	}
	return use(m)
}

func (m *meter) count(ctx context.Context, act func() error) (used documents, _ error) {
	before, err := m.read(ctx)
	if err != nil {
		return used, err
	}
	if err := errors.Join(act(), m.awaitIdle(ctx, m.quiet)); err != nil {
		return used, err
	}
	after, err := m.read(ctx)
	for i := range used {
		used[i] = after[i] - before[i]
	}
	return used, err
}

func (m *meter) read(ctx context.Context) (documents, error) {
	_, page, err := sandbox.Visit(ctx, m.metrics)
	if err != nil {
		return documents{}, err
	}
	return parseDocuments(page)
}

var documentsLine = regexp.MustCompile(
	`(?m)^previewbot_ledger_documents_total\{.*\boperation="(read|write|delete)".*\} (\S+)$`)

func parseDocuments(page string) (total documents, _ error) {
	lines := documentsLine.FindAllStringSubmatch(page, -1)
	if lines == nil {
		return total, errors.New("the metrics have no previewbot_ledger_documents_total")
	}
	for _, line := range lines {
		n, err := strconv.ParseFloat(line[2], 64)
		if err != nil {
			return total, err
		}
		total[slices.Index(operations(), line[1])] += n
	}
	return total, nil
}

// pushAhead pushes a commit some time before CI pushes its image.
func (m *meter) pushAhead(ctx context.Context, wait time.Duration) error {
	change, pull := backend(fakegoogle.Starts), m.pulls[0]
	if wait > 0 {
		change.Images = nil
	}
	if err := m.Push(pull, change); err != nil {
		return err
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if _, err := m.Google.PushImage(sandbox.ImageRef("backend", pull.Head()), fakegoogle.Image{}); err != nil {
			return err
		}
	}
	_, err := m.await(ctx, "ready", pull)
	return err
}

func (m *meter) openAndClose(ctx context.Context) error {
	pull, err := m.Open(len(m.pulls)+1, backend(fakegoogle.Starts))
	if err != nil {
		return err
	}
	if _, err := m.finish(ctx, "ready", pull); err != nil {
		return err
	}
	pull.Close()
	_, err = m.await(ctx, "removed", pull)
	return err
}
