package operator

import (
	"cmp"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

// Sample is the made-up pull request that `bot plan` renders a config for.
type Sample struct {
	Repository, Project string
	Public              bool
	// Policy is nil to apply none at all.
	Policy *config.Policy
}

// Plan returns the services that a config gives for the sample. Images keep
// their tags, since nothing is looked up, and one that would be built has a
// placeholder. The sample touches every path, and has sign-in only if the
// config asks for that. The guard's container is left out.
func Plan(path string, data []byte, sample Sample) ([]spec.Wanted, error) {
	file, err := config.Parse(path, data)
	if err != nil {
		return nil, err
	}
	place := spec.Place{Project: sample.Project, Number: "123456789012", Region: "us-central1"}
	naming := plan.Naming{Place: place, NameTemplate: plan.DefaultNameTemplate}
	owner := spec.Owner{App: 1, Repo: 1, Number: 69}
	rule := sample.Policy.Rule(sample.Repository)
	accountDomain := "@" + place.Project + ".iam.gserviceaccount.com"
	target := config.Target{
		Project: place.Project, ProjectNumber: place.Number, Region: place.Region,
		Rule: rule, NoPolicy: sample.Policy == nil,
		Account: cmp.Or(rule.RuntimeAccount, "preview-runtime"+accountDomain), Private: !sample.Public,
		SHA: strings.Repeat("0123456789abcdef", 3)[:40], Repo: sample.Repository, Branch: "feature/sample",
		ID: owner.ID(), Number: owner.Number, URLs: map[string]string{},
	}
	if file.PerPreviewIdentity {
		target.Account = place.AccountEmail(owner, 0)
	}
	target.Gateway.Enabled = file.AsksForGateway()
	buildEnv := spec.BuildEnv{Place: place, Account: cmp.Or(rule.BuildAccount, "preview-build"+accountDomain)}
	wanted := make([]spec.Wanted, len(file.Services))
	for i, service := range file.Services {
		subject := plan.Subject{Marks: owner.Mark(service.Name), Repository: sample.Repository}
		name, _ := naming.Name(subject, 0)
		ref := spec.Ref{Project: place.Project, Region: place.Region, Name: name}
		wanted[i] = spec.Wanted{Ref: ref, Marks: subject.Marks}
		target.URLs[service.Name] = naming.URL(subject, name)
	}
	plan, err := file.Render(target)
	if err != nil {
		return nil, err
	}
	for i, planned := range plan.Services {
		wanted[i].Spec = planned.Spec
		if planned.Build != nil {
			wanted[i].Spec.Image = spec.ImagePath(buildEnv.Image(wanted[i].Marks)) + ":to-be-built"
		}
	}
	return wanted, nil
}
