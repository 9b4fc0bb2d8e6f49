package report

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// diagnosis explains one cause of failure.
type diagnosis struct {
	// what completes "SERVICE ...".
	what string
	fix  string
	who  string
	// page is the console's path, if one helps, and label names it.
	page, label string
}

const (
	byAuthor   = "**The author can fix this.** The next push updates the same service."
	byPush     = "**The author can fix this** with a push."
	byOperator = "**The operator can fix this** in Google Cloud. Then comment `/preview redeploy`."
	byEither   = "**The author can fix this** with a push. Or the operator can, in Google Cloud: then comment `/preview redeploy`."

	inAppSettings = "**The operator can fix this** in the App's settings. Then comment `/preview redeploy`."
)

const gatewayAdvice = "Nothing in this pull request is wrong. `bot doctor` checks `BOT_GATEWAY_IMAGE` and what the gateway needs."

func diagnosisOf(service *ledger.Service) diagnosis {
	if d, ok := buildDiagnosis(service); ok {
		return d
	}
	profile, logs := service.Profile, servicePage(service.Ref)+"/logs"
	account := code(profile.Account)
	switch service.Failure.Cause {
	case fault.StartupProbe:
		return diagnosis{"did not pass its startup probe", "It crashed while starting, or did not answer in time. Look for a crash in its logs. " +
			"If there is none, check the path and port of `startup_probe`, or give it longer with `failure_threshold` or `period`.", byAuthor, logs, "its logs"}
	case fault.NotListening:
		port := profile.Port
		if port == 0 {
			port = 8080
		}
		return diagnosis{"did not listen on its port", fmt.Sprintf("It crashed while starting, or does not listen on `0.0.0.0:%d`. "+
			"Make it listen on `$PORT`, or set `port` to the one that it uses.", port), byAuthor, logs, "its logs"}
	case fault.OutOfMemory:
		return diagnosis{"ran out of memory", fmt.Sprintf("Raise `memory`, which is now `%dMi`. Files that it writes count as memory too.",
			profile.MemoryBytes>>20), byAuthor, logs, "its logs"}
	case fault.ImageMissing:
		return diagnosis{"has no image", "The registry does not have " + code(awaited(service).Reference) + ". Check `image`, and that CI pushes it. " + mergeCommitHint,
			"**The author can fix this.** Push a commit, or push the image and comment `/preview redeploy`.", "artifacts", "the project's images"}
	case fault.ImageUnreadable:
		return diagnosis{"has an image that cannot be read", "Check `image` for a typo: it is " + code(awaited(service).Reference) +
			". In Artifact Registry, both Previewbot and the Cloud Run service agent need `roles/artifactregistry.reader`. Anywhere else, the image must be public.",
			byEither, "artifacts", "the project's images"}
	case fault.ImageHost:
		return diagnosis{"has an image that Cloud Run does not accept", "Set `image` to a linux/amd64 image in Artifact Registry or on Docker Hub. " +
			"Other registries need an Artifact Registry remote repository in front.", byEither, "artifacts", "the project's images"}
	case fault.SecretMissing:
		return diagnosis{"names a secret that does not exist", "Check the name and version under `secrets`, or have the secret created.",
			byEither, "security/secret-manager", "Secret Manager"}
	case fault.SecretDenied:
		return diagnosis{"is not allowed to read a secret",
			"Check the name under `secrets`. If it is right, " + account + " needs `roles/secretmanager.secretAccessor` on that secret.",
			byOperator, "security/secret-manager", "Secret Manager"}
	case fault.ActAs:
		return diagnosis{"is not allowed to run as its service account", "Check `service_account` for a typo. If " + account +
			" is right, Previewbot needs `roles/iam.serviceAccountUser` on it.", byOperator, "iam-admin/serviceaccounts", "the service accounts"}
	case fault.SizeQuota:
		return diagnosis{"asks for more than the project's quota", "Lower `max_instances`, `cpu` or `memory`, or have the quota raised.",
			byEither, "iam-admin/quotas", "the quotas"}
	case fault.OrgPolicy:
		return diagnosis{"is blocked by an organisation policy", "Most often that forbids public services: set `access: private` or `access: iap`. " +
			"It can also limit `ingress` and `vpc`.", "**The author can fix this** with a push, or an organisation administrator can make an exception.",
			"iam-admin/orgpolicies/list", "the organisation policies"}
	case fault.Permission:
		return diagnosis{"could not be deployed for lack of a permission", "Nothing in `preview.yaml` is likely to be wrong. `bot doctor` names what Previewbot lacks.",
			byOperator, "iam-admin/iam", "IAM"}
	case fault.InvalidSpec:
		return diagnosis{"has a setting that Cloud Run refuses", "Change the setting in `preview.yaml` that the message names.", byAuthor, "run", "Cloud Run"}
	default:
		return diagnosis{"could not be deployed", "If the message points at the code or at `preview.yaml`, push a fix.",
			"Otherwise comment `/preview redeploy`, and tell the operator if it fails again.", logs, "its logs"}
	}
}

func servicePage(ref spec.Ref) string { return "run/detail/" + ref.Region + "/" + ref.Name }

func console(page, project string) string {
	return "https://console.cloud.google.com/" + page + "?project=" + url.QueryEscape(project)
}

// diagnose adds what failed, the evidence, and the way forward.
func (b *page) diagnose(p *ledger.Preview, service *ledger.Service) {
	failure := service.Failure
	if failure == nil {
		return
	}
	d := diagnosisOf(service)
	if service.Name == spec.GatewayRole {
		d.fix, d.who = gatewayAdvice, byOperator
	}
	if len(p.Services) == 1 {
		b.add(d.fix) // The headline has said what failed.
	} else {
		b.add("**" + label(service) + " " + d.what + ".** " + d.fix)
	}
	source := "Cloud Run's reason"
	switch {
	case failure.Build != "":
		source = "Cloud Build's reason"
	case unbuilt(service):
		source = "The reason"
	case service.Awaited() != nil:
		source = "The registry's answer"
	}
	b.evidence(p, failure, source)
	b.wayForward(p, failure, d, service.Ref.Project)
}

// evidence adds a failure's log lines, and its message under a heading.
func (b *page) evidence(p *ledger.Preview, failure *ledger.Failure, source string) {
	if p.Options.Logs && !b.brief && len(failure.Logs) > 0 {
		b.add("**Last log lines**\n\n" + block(strings.Join(failure.Logs, "\n")))
	}
	b.add("**" + source + "**\n\n" + block(wrap(failure.Message)))
}

func (b *page) wayForward(p *ledger.Preview, failure *ledger.Failure, d diagnosis, project string) {
	next := d.who
	if d.page != "" {
		next += " See [" + d.label + "](" + console(d.page, project) + ") in Google's console."
	}
	if !p.Options.Logs && HasLogs(failure) {
		next += " Set `logs: true` to see log lines here, where anyone who can read this pull request can too."
	}
	if p.Pull.Fork && !strings.HasPrefix(d.who, "**The operator") {
		next += " A fork's preview uses " + code(p.Options.Path) + " from the default branch, so it takes a maintainer to change a setting."
	}
	b.add(next)
}

// HasLogs reports whether a container ran, so that its logs may explain a
// failure.
func HasLogs(failure *ledger.Failure) bool {
	switch failure.Cause {
	case fault.StartupProbe, fault.NotListening, fault.OutOfMemory, fault.Unknown:
		return failure.Revision != ""
	default:
		return failure.Build != "" || failure.Execution != "" && failure.Cause == fault.HookFailed
	}
}

// wrap gives each sentence a line, since a code block does not wrap, and drops
// the long links at the end, which cannot be followed from one.
func wrap(message string) string {
	message, _, _ = strings.Cut(message, "Logs URL:")
	return strings.ReplaceAll(strings.TrimSpace(message), ". ", ".\n")
}
