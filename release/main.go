// Command release packages the bot, as archives or as a container image. It
// needs only Go, and runs anywhere in a clone.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"
)

const module = "github.com/previewbot/previewbot"

type commands struct {
	Version string `help:"What 'bot version' prints. Default: what 'git describe' says."`

	Archives archivesCmd `cmd:"" help:"Write an archive for each platform, and their checksums."`
	Image    imageCmd    `cmd:"" help:"Push a linux/amd64 image, and print its name with the digest."`
}

func main() {
	var args commands
	command := kong.Parse(&args, kong.Name("release"))
	command.FatalIfErrorf(run(command, args.Version))
}

func run(command *kong.Context, version string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := builder{version: version}
	if b.root, err = output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)); err != nil {
		return fmt.Errorf("run this in a clone of Previewbot: %w", err)
	}
	if b.version == "" {
		b.version, err = output(exec.CommandContext(ctx, "git", "-C", b.root, "describe", "--tags", "--always", "--dirty"))
		if err != nil {
			return fmt.Errorf("give --version, since git cannot tell it: %w", err)
		}
	}
	if !regexp.MustCompile(`^\w[\w.+-]*$`).MatchString(b.version) {
		return fmt.Errorf("the version %q is part of file names, so use only letters, digits and . + - _", b.version)
	}
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(b)
}

// builder compiles the clone at root.
type builder struct{ root, version string }

// build returns a program of cmd/ as a static binary.
func (b builder) build(ctx context.Context, program, goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "previewbot-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, program)
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w -X main.version="+b.version,
		"-o", binary, module+"/cmd/"+program)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if _, err := output(cmd); err != nil {
		return nil, fmt.Errorf("build %s for %s/%s: %w", program, goos, goarch, err)
	}
	return os.ReadFile(binary)
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}
