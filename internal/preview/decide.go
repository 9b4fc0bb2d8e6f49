package preview

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

// situation is what a verdict depends on besides the record.
type situation struct {
	now time.Time
	// allowed means that the repository's owner may deploy.
	allowed  bool
	forksRun bool
	config   configFile
	// untouched means that no service's paths match.
	untouched bool
}

// decide says whether a pull request's head is to be deployed, and if not, why.
// Whatever ends a preview for good comes before anything that reads the config.
func decide(rec *ledger.Record, in situation) ledger.Verdict {
	because := func(reason ledger.Reason, details ...string) ledger.Verdict {
		return ledger.Verdict{Reason: reason, Details: details}
	}
	pull, controls := rec.Pull, rec.Controls
	stopped, overdue := controls.Stopped == pull.Head, !in.now.Before(rec.ExpiresAt())
	switch {
	case !in.allowed:
		return because(ledger.NotOwner)
	case !pull.Open:
		return because(ledger.Closed)
	case in.config.path == "":
		return because(ledger.NoConfig)
	case !rec.HasReported && (stopped || overdue):
		return because(ledger.Idle)
	case stopped:
		return because(ledger.Stopped)
	case pull.Fork && !in.forksRun:
		return because(ledger.NoForks)
	}
	if file := in.config.file; file != nil && !controls.Requested {
		if reason, details := filter(file.When, pull); reason != ledger.Deploy {
			return because(reason, details...)
		}
		if in.untouched {
			return because(ledger.NoPaths)
		}
	}
	verdict := because(ledger.Deploy)
	if len(in.config.problems) > 0 {
		verdict = because(ledger.BadConfig, in.config.problems...)
		if in.config.refused {
			verdict.Cause = fault.GitHubRefuses
		}
	} else if pull.Fork && controls.Approved != pull.Head {
		verdict = because(ledger.NeedsApproval)
	}
	if overdue && (verdict.Reason == ledger.Deploy || rec.Owns() || rec.Verdict.Reason == ledger.Expired) {
		return because(ledger.Expired)
	}
	return verdict
}

// filter applies the config's `when`.
func filter(when config.When, pull ledger.Pull) (ledger.Reason, []string) {
	hasName := func(names []string, name string) bool {
		return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
	}
	matchesBase := func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, pull.Base) }
	switch {
	case len(when.Base) > 0 && !slices.ContainsFunc(when.Base, matchesBase):
		return ledger.OtherBase, report.Excerpts(when.Base)
	case pull.Bot && !hasName(when.Bots, pull.Author):
		return ledger.IsBot, nil
	case pull.Draft && !when.Drafts:
		return ledger.IsDraft, nil
	case when.Label != "" && !hasName(pull.Labels, when.Label):
		return ledger.NeedsLabel, []string{report.Excerpt(when.Label)}
	}
	return ledger.Deploy, nil
}
