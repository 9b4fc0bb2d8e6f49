package report

import (
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const guardAdvice = "Nothing in this pull request is wrong. " +
	"`bot doctor` checks `BOT_GATEWAY_IMAGE`, which must be the image of the bot's own release."

// guardDiagnosis explains a failure of the guard, as opposed to a failure of the application.
func guardDiagnosis(service *ledger.Service) (_ diagnosis, isGuards bool) {
	d := diagnosis{
		what: "could not start Previewbot's sign-in guard", fix: guardAdvice, who: byOperator,
		page: servicePage(service.Ref) + "/logs", label: "its logs",
	}
	failure := service.Failure
	switch failure.Cause {
	case fault.ImageMissing, fault.ImageUnreadable, fault.ImageHost:
		d.what, d.page, d.label = "could not get the image of Previewbot's sign-in guard", "artifacts", "the project's images"
		return d, awaitsGuardImage(service) || namesGuardImage(service, failure.Message)
	default:
		// Cloud Run's reason names no container. Its log line about a failed probe does.
		namesGuard := func(line string) bool {
			return strings.Contains(line, "probe failed") && strings.Contains(line, `container "`+spec.GuardContainer+`"`)
		}
		return d, service.GuardImage.Reference != "" && slices.ContainsFunc(failure.Logs, namesGuard)
	}
}

func awaitsGuardImage(service *ledger.Service) bool { return service.Awaited() == &service.GuardImage }

func namesGuardImage(service *ledger.Service, message string) bool {
	guard := service.GuardImage
	return guard.Digest != "" && strings.Contains(message, spec.Pin(guard.Reference, guard.Digest))
}

// guardNote says which of a service's paths need no sign-in, or that the service has no room for the guard.
func guardNote(service *ledger.Service) string {
	if service.Guard.NoRoom {
		return "🔒 **" + service.Name + "** has no room for the guard, which does sign-in and `routes`. " +
			"The guard needs one of Cloud Run's 10 containers, 0.5 of its 8 CPUs and 128Mi of its 32Gi. " +
			"Remove a sidecar or lower `cpu` or `memory`, or ask the operator about `BOT_SEPARATE_GATEWAYS`."
	}
	if len(service.Guard.OpenPaths) == 0 {
		return ""
	}
	paths := make([]string, len(service.Guard.OpenPaths))
	for i, pattern := range service.Guard.OpenPaths {
		paths[i] = codeSpan(string(pattern))
	}
	note := "🌐 Anyone can call these paths of **" + service.Name + "** without signing in"
	if service.Route == "" {
		note += ", at " + codeSpan(service.URL)
	}
	return note + ": " + strings.Join(paths, ", ") + "."
}
