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
	grant := fmt.Sprintf("gcloud artifacts repositories add-iam-policy-binding %s --project=%s --location=%s",
		id, project, location)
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

func checkBuilds(ctx context.Context, w *World, s *reporter) error {
	buildEnvs := w.Options.BuildEnvs()
	if len(buildEnvs) == 0 {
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
	for _, buildEnv := range buildEnvs {
		if buildEnv.Account == w.Impersonate || buildEnv.Account == w.Bot.QueueServiceAccount {
			s.fault("Give builds an account of their own.",
				"Builds run as %s, which is the bot's own, so their steps have all its rights.", buildEnv.Account)
		}
		if accountProject(buildEnv.Account) != buildEnv.Project {
			s.add(Skipped, "", "%s is untested, as it is not in %s.", buildEnv.Account, buildEnv.Project)
			continue
		}
		w.checkScope(ctx, s, access.Builds, access.BuildAccount, accountPlace(buildEnv.Account, buildEnv.Project))
		w.checkBucket(ctx, s, buildEnv)
		w.checkRepository(ctx, s, buildEnv)
	}
	s.okIfClean("Found %s, each with its bucket and image repository.", plural(len(buildEnvs), "build account"))
	if w.Bot.ForkServiceAccount != "" && len(w.Options.Policy.ForkBuildAccounts()) == 0 {
		s.ok(
			"Forks cannot use `build`. To let them, add an account to the module's build_accounts, " +
				"and name it as a rule's fork_build_account.",
		)
	}
	return nil
}

// checkBucket checks which project owns the bucket. Anyone can take a bucket's name, and would then receive the
// source.
func (w *World) checkBucket(ctx context.Context, s *reporter, buildEnv spec.BuildEnv) {
	const rename = "give the build account another id, from which the bucket's name comes."
	at := bucketPlace(buildEnv.Bucket())
	switch owner, err := w.Google.BucketOwner(ctx, at.bucket); {
	case fault.Is(err, fault.NotFound):
		s.fault(fixBuildEnv(buildEnv), "%s, the bucket of %s, does not exist.", at.name, buildEnv.Account)
	case err != nil:
		s.fault("Get storage.buckets.get in "+buildEnv.Project+". If you have it, "+rename,
			"%s cannot be read, and may be another project's: %v", at.name, err)
	case owner != buildEnv.Number:
		s.fault("Before any build runs, "+rename,
			"%s belongs to the project %s, and not to %s.", at.name, owner, buildEnv.Project)
	default:
		w.checkScope(ctx, s, access.Builds, access.SourceBucket, at)
	}
}

func (w *World) checkRepository(ctx context.Context, s *reporter, buildEnv spec.BuildEnv) {
	at := repositoryPlace(buildEnv.Project, buildEnv.Region, buildEnv.Repository())
	switch format, err := w.Google.RepositoryFormat(ctx, at.resource); {
	case fault.Is(err, fault.NotFound):
		s.fault(fixBuildEnv(buildEnv), "%s, the image repository of %s, does not exist.", at.name, buildEnv.Account)
	case err != nil:
		s.fault("Get roles/artifactregistry.reader in "+buildEnv.Project+".", "%s cannot be read: %v", at.name, err)
	case format != "DOCKER":
		s.fault("Delete it. "+fixBuildEnv(buildEnv), "%s has the format %s, and not DOCKER.", at.name, format)
	default:
		w.checkScope(ctx, s, access.Builds, access.BuildRepository, at)
	}
}

func fixBuildEnv(buildEnv spec.BuildEnv) string {
	id, _, _ := strings.Cut(buildEnv.Account, "@")
	return fmt.Sprintf("Add %q to the module's build_accounts, and apply.", id)
}
