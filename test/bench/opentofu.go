package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// Setting the universe domain stops the provider from asking Google who the caller is.
const tofuConfig = `terraform {
  required_providers {
    google = { source = "%s/hashicorp/google" }
  }
}
variable "name" {}
variable "image" {}
provider "google" {
  project                      = %q
  access_token                 = "dummy"
  universe_domain              = "localhost"
  cloud_run_v2_custom_endpoint = "http://%s/v2/"
}
resource "google_cloud_run_v2_service" "preview" {
  name                = var.name
  location            = %q
  deletion_protection = false
  template {
    service_account = %q
    containers {
      image = var.image
    }
  }
}
`

// deployer deploys an image with the given outcome to preview n. It returns the duration and the peak memory so far.
type deployer func(ctx context.Context, n int, outcome fakegoogle.Outcome) (_ time.Duration, mib float64, _ error)

func (b *bench) openTofu(ctx context.Context) (result, error) {
	provider := os.Getenv("OPENTOFU_GOOGLE")
	if _, err := exec.LookPath("tofu"); err != nil || provider == "" {
		return result{figures: []figure{{name: "OpenTofu (needs `.ci/with-opentofu`)"}}}, nil
	}
	r, err := b.servingTestbed(ctx, "opentofu")
	if err != nil {
		return result{}, err
	}
	defer r.close()
	r.rollouts(size(b, 3*time.Second, 0))

	// Requests for any host other than loopback go to this proxy, which does not forward them.
	var strays atomic.Int64
	proxy, err := wire.Listen(ctx, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		strays.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	if err != nil {
		return result{}, err
	}
	defer proxy.Close()
	t := tofu{testbed: r, proxy: "http://" + proxy.Addr}
	if err := t.init(ctx, provider); err != nil {
		return result{}, err
	}
	ours, err := timeStories(ctx, "Previewbot", b.runs, r.deployer())
	if err != nil {
		return result{}, err
	}
	theirs, err := timeStories(ctx, "OpenTofu", (b.runs+2)/3, t.deploy)
	if err != nil {
		return result{}, err
	}
	if n := strays.Load(); n > 0 {
		return result{}, fmt.Errorf("OpenTofu tried %d calls beyond the stand-in, which were refused", n)
	}
	var figures []figure
	for i := range ours {
		figures = append(figures, ours[i], theirs[i])
	}
	return result{figures, "OpenTofu: `tofu apply` of one google_cloud_run_v2_service with local state, after `init`, " +
		"on the same stand-in with 3 s rollouts. " +
		"Its memory includes the provider's. The bot's time runs from the webhook to the comment, " +
		"and its process is already up. " +
		"A failed start and its fix are two rollouts, on a new service."}, nil
}

func timeStories(ctx context.Context, who string, runs int, deploy deployer) ([]figure, error) {
	figures := []figure{
		{name: "Create: " + who, unit: "s"}, {name: "Update: " + who, unit: "s"}, {
			name: "Failed start, then fix: " + who, unit: "s",
		},
		{name: "Peak memory in those: " + who, unit: "MiB"},
	}
	for run := range runs {
		var seconds [4]float64
		var peak float64
		outcomes := []fakegoogle.Outcome{fakegoogle.Starts, fakegoogle.Starts, fakegoogle.NeverListens, fakegoogle.Starts}
		for i, outcome := range outcomes {
			took, mib, err := deploy(ctx, 1+2*run+i/2, outcome)
			if err != nil {
				return nil, err
			}
			seconds[i], peak = took.Seconds(), max(peak, mib)
		}
		for i, sample := range []float64{seconds[0], seconds[1], seconds[2] + seconds[3], peak} {
			figures[i].add(sample)
		}
	}
	return figures, nil
}

func (r *testbed) deployer() deployer {
	pulls := map[int]*fakegithub.Pull{}
	return func(ctx context.Context, n int, outcome fakegoogle.Outcome) (_ time.Duration, mib float64, err error) {
		state, began := "ready", time.Now()
		if outcome != fakegoogle.Starts {
			state = "failed"
		}
		if pulls[n] == nil {
			pulls[n], err = r.Open(n, backend(outcome))
		} else {
			err = r.Push(pulls[n], backend(outcome))
		}
		if err != nil {
			return 0, 0, err
		}
		at, err := r.await(ctx, state, pulls[n])
		if err == nil {
			mib, err = peakMiB(r.bot.PID())
		}
		return at.Sub(began), mib, err
	}
}

type tofu struct {
	*testbed
	proxy  string
	images int
}

// init takes the provider's directory, which is MIRROR/HOST/hashicorp/google.
func (t *tofu) init(ctx context.Context, provider string) error {
	host := filepath.Dir(filepath.Dir(provider))
	config := fmt.Appendf(nil, tofuConfig, filepath.Base(host), sandbox.Project,
		t.Google.Host(), sandbox.Region, sandbox.RuntimeAccount)
	if err := os.WriteFile(filepath.Join(t.program.Dir, "main.tf"), config, 0o600); err != nil {
		return err
	}
	_, err := t.run(ctx, "init", "-plugin-dir="+filepath.Dir(host))
	return err
}

func (t *tofu) deploy(ctx context.Context, n int, outcome fakegoogle.Outcome) (time.Duration, float64, error) {
	t.images++
	name, image := "tofu-"+strconv.Itoa(n), sandbox.ImageRef("tofu", strconv.Itoa(t.images))
	if _, err := t.Google.PushImage(image, fakegoogle.Image{Outcome: outcome}); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	mib, err := t.run(ctx, "apply", "-auto-approve", "-state="+name+".tfstate", "-var=name="+name, "-var=image="+image)
	took, service := time.Since(began), t.Google.Service(name)
	applied := service != nil && service.GetTemplate().GetContainers()[0].GetImage() == image && !service.GetReconciling()
	if !applied || (err == nil) != (outcome == fakegoogle.Starts) {
		return 0, 0, errors.Join(fmt.Errorf("tofu apply did not end as %s should", image), err)
	}
	return took, mib, nil
}

// run runs tofu without the user's credentials or configuration.
func (t *tofu) run(ctx context.Context, command string, args ...string) (peak float64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, "tofu", append([]string{command, "-no-color", "-input=false"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.program.Dir, &out, &out
	cmd.Env = []string{"HOME=" + t.program.Dir, "CHECKPOINT_DISABLE=1", "HTTP_PROXY=" + t.proxy, "HTTPS_PROXY=" + t.proxy}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				err = fmt.Errorf("tofu %s: %w\n%s", command, err, &out)
			}
			return peak, err
		case <-time.After(100 * time.Millisecond):
			mib, _ := peakMiB(cmd.Process.Pid) // It may just have ended.
			peak = max(peak, mib)
		}
	}
}
