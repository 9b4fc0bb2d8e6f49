package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/previewbot/previewbot/test/bench/quota"
)

// quota gets its figures by running a test, because only a test can use virtual time.
func (b *bench) quota(ctx context.Context) (result, error) {
	n, path := size(b, 500, 20), filepath.Join(b.dir, "quota.json")
	args := []string{"test", "-count=1", "-vet=off", "-run=^TestBurstUnderQuotas$"}
	if b.keep {
		args = append(args, "-cpuprofile="+filepath.Join(b.dir, "quota.pprof"), "-o="+filepath.Join(b.dir, "quota.test"))
	}
	args = append(args, module+"/test/bench/quota", "-args", fmt.Sprint("-pulls=", n),
		"-delay="+b.delay.String(), "-figures="+path)
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), b.env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, out)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return result{}, err
	}
	var got quota.Figures
	if err := json.Unmarshal(text, &got); err != nil {
		return result{}, err
	}
	prefix, least := fmt.Sprintf("%d at once under the quotas: ", n), quota.Least(n)
	against := func(what string, took, least time.Duration) figure {
		name := fmt.Sprintf("%s%s (%s against %s)", prefix, what, took.Round(time.Second), least)
		return figure{name, "x the least possible", atMost(1.1), []float64{took.Seconds() / least.Seconds()}}
	}
	return result{[]figure{
		against("every service serves", got.Serving, least.Serving),
		against("every comment has its link", got.Linked, least.Linked),
		against("all is published", got.Published, least.Published),
		{
			prefix + "checks and deployments written while a link was overdue",
			"",
			atMost(0),
			[]float64{float64(got.Overtaking)},
		},
		{name: prefix + "GitHub calls", samples: []float64{float64(got.GitHubCalls)}},
		{name: prefix + "calls refused for a quota", samples: []float64{float64(got.Refused)}},
	}, "Quotas: the checkout's webhook handler, manager, local driver, " +
		"pacers and REST adapters at their default pace, in virtual time, with the ledger in memory " +
		"and 10 s rollouts. Cloud Run allows 180 writes and 3,000 reads in any minute. " +
		"GitHub allows 5,000 calls an hour, and 80 POSTs in any minute and 500 in any hour. " +
		"The least possible spends each allowance the moment it opens, on one create and four POSTs for each pull request. " +
		"A link is overdue once its service has served for 2 s."}, nil
}
