package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/mattn/go-isatty"

	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/scaffold"
	"github.com/previewbot/previewbot/internal/spec"
)

type initCmd struct {
	From            string `placeholder:"SOURCE" help:"Convert projects/P/locations/L/services/S, a Compose file, or a file with a Knative Service or a Config Connector RunService. - is standard input."`
	Image           string `placeholder:"REF" help:"The image that CI pushes, such as 'ghcr.io/acme/web:$${sha}'. Without it or --from, Previewbot builds the image."`
	Name            string `placeholder:"NAME" help:"The service's name. If the source has several services, the one to convert."`
	PostgresSidecar bool   `help:"Run the application's PostgreSQL as a sidecar, so that it needs no database server."`
	Stdout          bool   `help:"Print the config and write no file."`
	Force           bool   `help:"Replace a config that exists."`
	EmulatorHost    string `env:"BOT_EMULATOR_HOST" placeholder:"HOST:PORT" help:"Read a live service from here, in plain text and with no credentials."`
}

func (c *initCmd) Run(ctx context.Context) error {
	draft, err := scaffold.New(ctx, scaffold.Request{
		From: c.From, Dir: ".", Image: c.Image, Name: c.Name, PostgresSidecar: c.PostgresSidecar,
		Stdin: os.Stdin, Export: c.export,
	})
	if err != nil {
		return err
	}
	if c.Stdout {
		fmt.Fprint(stderr(), draft.Report())
		out := io.Writer(os.Stdout) // In a file, an escape would change a YAML value.
		if isatty.IsTerminal(os.Stdout.Fd()) {
			out = stdout()
		}
		_, err = out.Write(draft.Text)
		return err
	}
	path, err := draft.Save(".", c.Force)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout(), "%sWrote %s.\nCheck it with `bot plan %[2]s`, then commit it.\n", draft.Report(), path)
	return err
}

func (c *initCmd) export(ctx context.Context, ref spec.Ref) ([]byte, error) {
	connection, err := gcp.Connect(c.EmulatorHost)
	if err != nil {
		return nil, err
	}
	run, err := gcp.NewRun(ctx, connection, nil) // Only writes use the pacer.
	if err != nil {
		return nil, err
	}
	return run.Export(ctx, ref)
}
