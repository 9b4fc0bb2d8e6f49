package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/postgres"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/settings"
	"github.com/previewbot/previewbot/internal/spec"
)

type databaseCmd struct {
	Template templateCmd `cmd:"" help:"Make or refresh a template, which previews' databases are cloned from."`
}

type templateCmd struct {
	Name   string `arg:"" help:"The name that preview.yaml gives as from."`
	From   string `required:"" placeholder:"SOURCE" help:"A database on the same server, a postgresql:// URL, or a dump file: plain SQL or pg_dump's custom format."`
	Mask   string `placeholder:"FILE" help:"SQL that runs on the copy before it can be cloned."`
	Server string `placeholder:"SERVER" help:"The instance or address of the server, if the policy has several."`

	Policy       string `env:"BOT_POLICY" placeholder:"PATH" help:"The policy file, which names the server."`
	Project      string `env:"BOT_PROJECT" placeholder:"ID" help:"Project of the administrator's password_secret, if the policy gives only its name."`
	EmulatorHost string `env:"BOT_EMULATOR_HOST" placeholder:"HOST:PORT" help:"Send every Google API call here, in plain text and with no credentials."`
}

func (c *templateCmd) Run(ctx context.Context) error {
	policy, err := settings.ReadPolicy(c.Policy)
	if err != nil {
		return fmt.Errorf("BOT_POLICY cannot be used:\n%w", err)
	}
	server, err := chooseServer(policy.DatabaseServers(), c.Server)
	if err != nil {
		return err
	}
	options := plan.Settings{Policy: policy}
	options.Place.Project = strings.TrimSpace(c.Project)
	if secret := server.PasswordSecret; secret != "" && !strings.Contains(secret, "/") && options.Place.Project == "" {
		return fmt.Errorf("set BOT_PROJECT to the project of the secret %s", secret)
	}
	connection, err := gcp.Connect(c.EmulatorHost)
	if err != nil {
		return err
	}
	secrets, err := gcp.NewSecrets(ctx, connection)
	if err != nil {
		return err
	}
	databases := wireDatabases(options, connection, secrets)
	defer databases.Close()
	made, err := databases.MakeTemplate(ctx, server.ID(),
		postgres.Recipe{Name: c.Name, From: c.From, Mask: c.Mask, Progress: stderr()})
	if made.Version > 0 {
		fmt.Fprintf(stdout(), "The template %s is ready on %s: version %d, %d MB. A preview that has a database "+
			"keeps it until `/preview reset`.\n", made.Name, server.ID(), made.Version, made.Bytes/1e6)
	}
	return err
}

// chooseServer also takes an address without the default port, as the policy does.
func chooseServer(servers []spec.DatabaseServer, name string) (spec.DatabaseServer, error) {
	var ids []string
	for _, s := range servers {
		if name == "" && len(servers) == 1 || s.ID() == name || s.ID() == name+":"+spec.PostgresPort {
			return s, nil
		}
		ids = append(ids, s.ID())
	}
	if len(ids) == 0 {
		return spec.DatabaseServer{}, errors.New("BOT_POLICY must name a policy in which a rule has `database`")
	}
	return spec.DatabaseServer{}, fmt.Errorf("--server must be one of the policy's servers: %s", strings.Join(ids, ", "))
}
