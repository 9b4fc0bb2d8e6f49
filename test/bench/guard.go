package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
	"github.com/previewbot/previewbot/internal/spec"
)

func (b *bench) guard(ctx context.Context) (result, error) {
	program := filepath.Join(b.dir, "guard.exe")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program,
		module+"/cmd/guard")
	if out, err := build.CombinedOutput(); err != nil {
		return result{}, fmt.Errorf("build the guard: %w\n%s", err, out)
	}
	file, err := os.Stat(program)
	if err != nil {
		return result{}, err
	}
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer app.Close()
	settings, err := json.Marshal(spec.Gateway{
		Origin: "https://web.test", Bot: app.URL, Repo: 1, Number: 1, Service: "web",
		AppPort: int32(app.Listener.Addr().(*net.TCPAddr).Port), OpenPaths: []spec.PathPattern{"/open"},
	})
	if err != nil {
		return result{}, err
	}
	binary := figure{name: "Guard: program size", unit: "MiB", samples: []float64{float64(file.Size()) / (1 << 20)}}
	took := figure{name: "Guard: process start to first request answered", unit: "ms", goal: under(50)}
	memory := figure{name: "Guard: idle memory", unit: "MiB", goal: under(20)}
	for range b.runs {
		d, mib, err := runGuard(ctx, program, string(settings), size(b, time.Second, 0))
		if err != nil {
			return result{}, err
		}
		took.add(milliseconds(d))
		memory.add(mib)
	}
	return result{[]figure{binary, took, memory}, "Guard: built without symbols, as in the image. From starting the " +
		"process to the application's 200 for an open path, tried every millisecond. Memory is the resident set " +
		"one second later."}, nil
}

// runGuard returns the time to the first answer, and the resident MiB after idling.
func runGuard(ctx context.Context, program, settings string, idle time.Duration) (time.Duration, float64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	address, err := wire.FreeAddress(ctx)
	if err != nil {
		return 0, 0, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env, cmd.Stderr = []string{spec.GatewayVariable + "=" + settings, "BOT_LISTEN=" + address}, os.Stderr
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	defer func() {
		cancel()
		_ = cmd.Wait() // The guard was killed.
	}()
	for !answersOK(ctx, "http://"+address+"/open") {
		if ctx.Err() != nil {
			return 0, 0, errors.New("the guard did not answer")
		}
		time.Sleep(time.Millisecond)
	}
	took := time.Since(began)
	time.Sleep(idle)
	resident := procField(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmRSS")
	kib, err := strconv.ParseFloat(strings.TrimSuffix(resident, " kB"), 64)
	if err != nil {
		return 0, 0, errors.New("/proc has no resident memory for the guard")
	}
	return took, kib / 1024, nil
}

func answersOK(ctx context.Context, address string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
