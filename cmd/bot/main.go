// Command bot is Previewbot: a GitHub App that gives every pull request its own
// Cloud Run services.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/previewbot/previewbot/internal/settings"
)

type commands struct {
	Serve serveCmd `cmd:"" help:"Run the GitHub App."`
	Plan  planCmd  `cmd:"" help:"Check a preview.yaml and print the Cloud Run services that it gives. Needs no settings or network."`
	List  listCmd  `cmd:"" help:"List the previews in the ledger."`
	Demo  demoCmd  `cmd:"" help:"Watch a failed start, its fix and the teardown, against local stand-ins for GitHub and Google."`

	DemoContainer demoContainerCmd `cmd:"" hidden:""`
}

func main() {
	// A variable that is set to nothing, as templates often leave them, means
	// the default.
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "BOT_") && value == "" {
			_ = os.Unsetenv(name)
		}
	}
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	command := kong.Parse(&commands{},
		kong.Name("bot"),
		kong.Description("Previewbot gives every pull request its own Cloud Run services, and removes them when it closes."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		settings.DeferParseErrors(),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	err := command.Run()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
