package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

const sourceFileBytes = 32 << 10

func (b *bench) source(ctx context.Context) (result, error) {
	added := figure{name: "Peak memory added by fetching a 500 MiB repository", unit: "MiB", goal: atMost(50)}
	for range b.runs {
		mib, err := b.sourceMemory(ctx, size(b, 16_000, 2))
		if err != nil {
			return result{}, err
		}
		added.add(mib)
	}
	return result{[]figure{added}, "Source: the bot's peak resident memory after it has previewed a repository of " +
		"16,000 files, each 32 KiB of random bytes, less its peak after it previewed one Dockerfile just before."}, nil
}

func (b *bench) sourceMemory(ctx context.Context, files int) (float64, error) {
	r, err := b.newTestbed(ctx, "source", "BOT_BUILD_SERVICE_ACCOUNT="+sandbox.BuildAccount)
	if err != nil {
		return 0, err
	}
	defer r.close()
	r.AddBuildEnvs()
	if err := r.serve(ctx); err != nil {
		return 0, err
	}
	before, err := r.peakAfterBuild(ctx, 1, 0)
	if err != nil {
		return 0, err
	}
	after, err := r.peakAfterBuild(ctx, 2, files)
	return after - before, err
}

// peakAfterBuild previews a pull request with the given number of random files, and returns
// the bot's peak memory so far.
func (r *testbed) peakAfterBuild(ctx context.Context, number, files int) (float64, error) {
	change := sandbox.Change{
		Config: "services:\n  backend:\n    build: .\n",
		Files:  fakegithub.Files{"Dockerfile": "FROM scratch\n"},
	}
	content := make([]byte, sourceFileBytes)
	for i := range files {
		_, _ = rand.Read(content) // It never fails.
		change.Files[fmt.Sprintf("data/%d/%d", i/100, i)] = string(content)
	}
	pull, err := r.Open(number, change)
	if err != nil {
		return 0, err
	}
	if _, err := r.finish(ctx, "ready", pull); err != nil {
		return 0, err
	}
	builds := r.Google.Builds()
	if len(builds) != number || len(builds[number-1].Archive) < files*sourceFileBytes {
		return 0, fmt.Errorf("no build of #%d got its %d files", number, files)
	}
	return peakMiB(r.bot.PID())
}
