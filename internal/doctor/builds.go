package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/access"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gcp"
	"github.com/previewbot/previewbot/internal/spec"
)

func bucketPlace(name string) place {
	return place{name: "gs://" + name, bucket: name, grant: "gcloud storage buckets add-iam-policy-binding gs://" + name}
}

func repositoryPlace(project, location, id string) place {
	name := "projects/" + project + "/locations/" + location + "/repositories/" + id
	grant := fmt.Sprintf("gcloud artifacts repositories add-iam-policy-binding %s --project=%s --location=%s", id, project, location)
	return place{name: name, resource: gcp.RepositoryResource(name), grant: grant}
}

// openBuildRegions are those in which Cloud Build lets every project build.
func openBuildRegions() []string {
	return []string{
		"us-central1", "us-west2", "europe-west1", "asia-east1", "australia-southeast1", "southamerica-east1",
	}
}

func fixBuildRegion() string {
	regions := strings.Join(openBuildRegions(), ", ")
	return "Set BOT_BUILD_REGION, or the module's build_region, to one of " + regions + "."
}

func checkBuilds(ctx context.Context, w *World, s *sheet) error {
	workshops := w.Options.Workshops()
	if len(workshops) == 0 {
		s.ok("Builds are off, so each config must name an image. BOT_BUILD_SERVICE_ACCOUNT turns them on.")
		return nil
	}
	if region := cmp.Or(w.Bot.BuildRegion, w.Bot.Region); region != "" && !slices.Contains(openBuildRegions(), region) {
		s.add(Note, "Run `bot doctor --smoke`. If its build is refused: "+fixBuildRegion(),
			"Builds run in %s. Google lets some projects, often new ones, build in only six other regions.", region)
	}
	if w.actor == nil || w.Options.Place.Number == "" {
		return skip("It takes Google credentials and the project's number.")
	}
	for _, workshop := range workshops {
		if workshop.Account == w.Impersonate || workshop.Account == w.Bot.QueueServiceAccount {
			s.fault("Give builds an account of their own.", "Builds run as %s, which is the bot's own, so their steps have all its rights.", workshop.Account)
		}
		if accountProject(workshop.Account) != workshop.Project {
			s.add(Skipped, "", "%s is untested, as it is not in %s.", workshop.Account, workshop.Project)
			continue
		}
		w.checkScope(ctx, s, access.Builds, access.BuildAccount, accountPlace(workshop.Account, workshop.Project))
		w.checkBucket(ctx, s, workshop)
		w.checkRepository(ctx, s, workshop)
	}
	s.okIfClean("Found %s, each with its bucket and image repository.", plural(len(workshops), "build account"))
	if w.Bot.ForkServiceAccount != "" && len(w.Options.Policy.ForkBuildAccounts()) == 0 {
		s.ok("Forks cannot use `build`. To let them, add an account to the module's build_accounts, and name it as a rule's fork_build_account.")
	}
	return nil
}

// checkBucket asks whose it is, since anyone can take a bucket's name and would
// then be sent the source.
func (w *World) checkBucket(ctx context.Context, s *sheet, workshop spec.Workshop) {
	const rename = "give the build account another id, from which the bucket's name comes."
	at := bucketPlace(workshop.Bucket())
	switch owner, err := w.Google.BucketOwner(ctx, at.bucket); {
	case fault.Is(err, fault.NotFound):
		s.fault(fixWorkshop(workshop), "%s, the bucket of %s, does not exist.", at.name, workshop.Account)
	case err != nil:
		s.fault("Get storage.buckets.get in "+workshop.Project+". If you have it, "+rename, "%s cannot be read, and may be another project's: %v", at.name, err)
	case owner != workshop.Number:
		s.fault("Before any build runs, "+rename, "%s belongs to the project %s, and not to %s.", at.name, owner, workshop.Project)
	default:
		w.checkScope(ctx, s, access.Builds, access.SourceBucket, at)
	}
}

func (w *World) checkRepository(ctx context.Context, s *sheet, workshop spec.Workshop) {
	at := repositoryPlace(workshop.Project, workshop.Region, workshop.Repository())
	switch format, err := w.Google.RepositoryFormat(ctx, at.resource); {
	case fault.Is(err, fault.NotFound):
		s.fault(fixWorkshop(workshop), "%s, the image repository of %s, does not exist.", at.name, workshop.Account)
	case err != nil:
		s.fault("Get roles/artifactregistry.reader in "+workshop.Project+".", "%s cannot be read: %v", at.name, err)
	case format != "DOCKER":
		s.fault("Delete it. "+fixWorkshop(workshop), "%s has the format %s, and not DOCKER.", at.name, format)
	default:
		w.checkScope(ctx, s, access.Builds, access.BuildRepository, at)
	}
}

func fixWorkshop(workshop spec.Workshop) string {
	id, _, _ := strings.Cut(workshop.Account, "@")
	return fmt.Sprintf("Add %q to the module's build_accounts, and apply.", id)
}
