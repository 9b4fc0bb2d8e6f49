package doctor

import (
	"context"
	"regexp"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gcp"
)

// hostedImage takes the location, project and repository from an image in
// Artifact Registry.
var hostedImage = regexp.MustCompile(`^([-a-z0-9]+)-docker\.pkg\.dev/([-a-z0-9]+)/([-a-z0-9]+)/`)

const withoutSignIn = "Links to private repositories' previews will give a browser 403, " +
	"and a config cannot use `access: reviewers`, `routes` or `open_paths`."

// checkGateway checks what sign-in to previews needs. It leaves the accounts of separate gateways to checkAPIs and
// checkIAM.
func checkGateway(ctx context.Context, w *World, s *reporter) error {
	image := w.Options.Gateway.Image
	if image == "" {
		s.add(Note, "Set BOT_GATEWAY_IMAGE to the bot's own image. With the module, set sign_in = true.",
			"Sign-in to previews is off. %s", withoutSignIn)
		return nil
	}
	// The settings' check has reported credentials that come from anywhere else.
	if w.appSecret() != "" && w.Bot.GitHubAppID > 0 && w.Bot.CheckGatewayCredentials() != nil {
		s.fault(
			"On the App's settings page, add the callback URL "+w.Bot.URL+"/auth/callback and generate a client secret. "+
				"Store that secret and the client id with the App's credentials, as client_secret and client_id.",
			"The App's client id or client secret is missing, so nobody can sign in. %s", withoutSignIn)
	}
	if w.actor == nil {
		return skip("The image is untested, as it takes Google credentials.")
	}
	const reader = " --role=roles/artifactregistry.reader"
	who, member := w.caller()
	fix := "Make the image public, or push it to Artifact Registry."
	if parts := hostedImage.FindStringSubmatch(image); parts != nil {
		at := repositoryPlace(parts[2], parts[1], parts[3])
		fix = at.grant + " --member=" + member + reader
		if number := w.Options.Place.Number; parts[2] != w.Bot.Project && number != "" {
			agent := "serviceAccount:service-" + number + "@serverless-robot-prod.iam.gserviceaccount.com"
			if members, err := w.Google.RepositoryMembers(ctx, at.resource); err != nil {
				s.add(Skipped, "", "Whether Cloud Run can read %s is untested: %v", at.name, err)
			} else if !slices.Contains(members, agent) && !slices.Contains(members, "allUsers") {
				s.add(Note, at.grant+" --member="+agent+reader,
					"The Cloud Run agent of %s has no role on %s. No guard starts unless it has one on that project.",
					w.Bot.Project, at.name)
			}
		}
	}
	switch _, err := gcp.NewRegistry(w.actor).Digest(ctx, image); {
	case fault.Is(err, fault.NotFound):
		s.fault("Set BOT_GATEWAY_IMAGE to the bot's own image.", "The guard's image does not exist: %v", err)
	case fault.Is(err, fault.Refused):
		s.fault(fix, "%s cannot read the guard's image: %v", who, err)
	case err != nil:
		return err
	}
	s.okIfClean("Sign-in to previews is on, and the guard's image %s can be read.", image)
	return nil
}
