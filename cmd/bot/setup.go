package main

import (
	"context"
	"errors"
	"os"

	"github.com/previewbot/previewbot/internal/setup"
)

type setupCmd struct {
	URL          string `name:"url" env:"BOT_URL" placeholder:"URL" help:"The bot's own public address. Required."`
	Secret       string `placeholder:"NAME" help:"Store the credentials in this secret, projects/P/secrets/S, which must exist."`
	File         string `type:"path" placeholder:"PATH" help:"Store the credentials in this private file."`
	Force        bool   `help:"Replace what the secret or the file holds."`
	Org          string `placeholder:"ORG" help:"Organisation that will own the App. The default is your own account."`
	Name         string `placeholder:"NAME" help:"The App's name, which must be unique on GitHub."`
	Public       bool   `default:"true" negatable:"private" help:"A public App, the default, lets outside collaborators sign in. A private App admits only its owner's members."`
	GitHubAPIURL string `name:"github-api-url" env:"BOT_GITHUB_API_URL" default:"https://api.github.com" placeholder:"URL" help:"For GitHub Enterprise Server, https://HOST/api/v3."`
	EmulatorHost string `env:"BOT_EMULATOR_HOST" placeholder:"HOST:PORT" help:"Send every Google API call here, in plain text and with no credentials."`
}

func (c *setupCmd) Run(ctx context.Context) (err error) {
	if (c.Secret == "") == (c.File == "") {
		return errors.New("give one of --secret and --file, to say where the App's credentials go")
	}
	var to setup.Destination = setup.File{Path: c.File, Replace: c.Force}
	if c.Secret != "" {
		if to, err = setup.NewSecret(context.WithoutCancel(ctx), c.Secret, c.EmulatorHost, c.Force); err != nil {
			return err
		}
	}
	options := setup.Options{URL: c.URL, Org: c.Org, Name: c.Name, Public: c.Public, APIURL: c.GitHubAPIURL}
	return setup.Run(ctx, options, to, os.Stdin, stdout())
}
