// Package e2e runs the built binary against the sandbox, on each ledger and
// with each driver.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
)

// binary is the path of the bot's executable. TestMain sets it before any test runs.
var binary string

var crossed = flag.Bool("crossed", false, "run SQLite with the queue, and Firestore with the local driver")

func TestMain(m *testing.M) {
	if err := errors.Join(widenParallel(), buildAndRun(m)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// widenParallel raises the default of -parallel, because these tests mostly wait. Go's default is one test
// per core. The command line is parsed later, so it still overrides this value.
func widenParallel() error {
	return flag.Set("test.parallel", strconv.Itoa(min(4*runtime.GOMAXPROCS(0), 32)))
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "previewbot-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Windows needs the .exe suffix, and other systems accept it.
	binary = filepath.Join(dir, "bot.exe")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", binary, "../../cmd/bot")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the bot: %w\n%s", err, out)
	}
	m.Run()
	return nil
}
