package main

import (
	"context"
	"fmt"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

func (b *bench) records(ctx context.Context) (result, error) {
	r, err := b.servingTestbed(ctx, "records")
	if err != nil {
		return result{}, err
	}
	defer r.close()
	pulls, err := r.previews(ctx, 1)
	if err != nil {
		return result{}, err
	}
	backend, err := sqlite.Open(ctx, r.ledgerPath())
	if err != nil {
		return result{}, err
	}
	defer backend.Close()
	s := seeder{
		testbed: r, tables: ledger.TablesOn(backend), original: ledger.Key{Repo: r.Repo.ID(), Number: 1}, records: 1,
	}
	store := ledger.New(s.tables, time.Now)

	var memory, costs []figure
	for _, n := range size(b, []int{1000, 10_000}, []int{10, 120}) {
		r.bot.Kill()
		if err := s.growTo(ctx, n); err != nil {
			return result{}, err
		}
		if err := r.serve(ctx); err != nil {
			return result{}, err
		}
		if err := r.checkLeftAlone(ctx, store); err != nil {
			return result{}, err
		}
		cost := figure{name: fmt.Sprintf("%d records: CPU time of a webhook and its pass", n), unit: "ms"}
		for range b.runs {
			each, err := r.passCost(ctx, store, pulls[0], size(b, 100, 10))
			if err != nil {
				return result{}, err
			}
			cost.add(milliseconds(each))
		}
		peak, err := peakMiB(r.bot.PID())
		if err != nil {
			return result{}, err
		}
		memory = append(memory, figure{
			name: fmt.Sprintf("%d records: peak memory", n), unit: "MiB", goal: under(150), samples: []float64{peak},
		})
		costs = append(costs, cost)
	}
	growth := figure{name: "The cost of a pass, with more records against fewer", unit: "x", goal: atMost(1.25)}
	growth.add(median(costs[1].samples) / median(costs[0].samples))
	return result{append(append(memory, costs...), growth), "Records: copies of a ready record, 100 to a repository, " +
		"each with its open pull request and its service. " +
		"A new process loads them and sweeps, which must wake none, " +
		"and then runs 100 passes a sample over one unchanged preview. " +
		"Memory is its peak resident set. Flat is taken to mean within a quarter."}, nil
}

func (r *testbed) checkLeftAlone(ctx context.Context, store *ledger.Ledger) (err error) {
	var last ledger.SweepResult
	// The sweep is logged just before it is stored.
	if err := r.awaitIdle(ctx, 500*time.Millisecond); err != nil {
		return err
	}
	if last, err = store.LastSweep(ctx); err == nil && (last.Woken > 0 || last.Error != "") {
		err = fmt.Errorf("the sweep did not leave the copies alone: %+v", last)
	}
	return err
}

// passCost runs passes one after another, and returns the bot's CPU time per pass.
func (r *testbed) passCost(
	ctx context.Context, store *ledger.Ledger, pull *fakegithub.Pull, passes int,
) (time.Duration, error) {
	before, err := cpuTime(r.bot.PID())
	if err != nil {
		return 0, err
	}
	for range passes {
		pull.Label("triaged")
		err := r.until(ctx, "the pass ends", func() bool {
			record, err := store.Get(ctx, ledger.Key{Repo: r.Repo.ID(), Number: pull.Number()})
			return err == nil && !record.Woken()
		})
		if err != nil {
			return 0, err
		}
	}
	after, err := cpuTime(r.bot.PID())
	return (after - before) / time.Duration(passes), err
}
