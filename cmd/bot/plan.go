package main

import (
	"fmt"

	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/settings"
)

type planCmd struct {
	File    string `arg:"" help:"The config, such as .github/preview.yaml."`
	Policy  string `placeholder:"PATH" help:"Hold the config against this policy. Without it, no policy applies."`
	Repo    string `default:"acme/shop" placeholder:"OWNER/NAME" help:"The sample's repository, which chooses the policy's rule."`
	Project string `default:"acme-previews" placeholder:"ID" help:"The sample's project."`
	Public  bool   `help:"Take the repository to be public."`
}

func (c *planCmd) Run() error {
	policy, err := settings.ReadPolicy(c.Policy)
	if err != nil {
		return err
	}
	data, err := settings.ReadConfig(c.File)
	if err != nil {
		return err
	}
	wanted, err := operator.Plan(c.File, data,
		operator.Sample{Repository: c.Repo, Project: c.Project, Public: c.Public, Policy: policy})
	if err != nil {
		return err
	}
	text, err := gcp.ServicesJSON(wanted)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout(), "%s\n", text)
	return err
}
