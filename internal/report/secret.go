package report

import (
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const secretManagerPage = "security/secret-manager"

// ownSecretDiagnosis explains a failure to read one of the secrets that the bot made for the preview.
func ownSecretDiagnosis(service *ledger.Service) (_ diagnosis, ok bool) {
	switch prefix := spec.OwnSecretPrefixIn(service.Failure.Message); {
	case prefix == "":
		return diagnosis{}, false
	case service.Failure.Cause == fault.SecretDenied:
		return diagnosis{
			what: "is not allowed to read a secret that Previewbot made for it",
			fix: codeSpan(service.Profile.Account) + " lacks the standing grant of `roles/secretmanager.secretAccessor` " +
				"on the secrets whose names start with " + codeSpan(prefix) + ". " +
				"With `identity: per-preview`, Previewbot makes the grant itself, and may lack the permission to do so. " +
				"`bot doctor` checks the installation.",
			who:   byOperator,
			page:  "iam-admin/iam",
			label: "IAM",
		}, true
	case service.Failure.Cause == fault.SecretMissing:
		return diagnosis{
			what:  "cannot find a secret that Previewbot made for it",
			fix:   "Someone may have deleted or disabled the secret. Previewbot makes a deleted secret again.",
			who:   "Comment `/preview redeploy`, and tell the operator if it fails again.",
			page:  secretManagerPage,
			label: "Secret Manager",
		}, true
	default:
		return diagnosis{}, false
	}
}

// deniesOwnSecrets reports whether Secret Manager refuses to let the bot manage the preview's own secrets.
func deniesOwnSecrets(delay ledger.Delay) bool {
	denied := delay.Cause == fault.Permission || delay.Cause == fault.SecretDenied
	creating := strings.Contains(delay.Message, "secretmanager.secrets.create")
	return denied && (creating || spec.OwnSecretPrefixIn(delay.Message) != "")
}

func explainSecretsDenied(delay ledger.Delay) string {
	return "Previewbot is not allowed to create or manage the preview's own secrets in Secret Manager, " +
		"which `databases` and `generate` need. **The operator can fix this**, and `bot doctor` names the permission. " +
		"Previewbot keeps trying.\n\n" + codeBlock(delay.Message)
}
