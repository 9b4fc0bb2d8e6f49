package operator

import (
	"fmt"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
)

// why explains a record's state, most important first. It is never empty.
func why(record *ledger.Record) (sentences []string) {
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch {
	case record.Verdict.Reason != ledger.Deploy:
		say("%s", explain(record))
	case record.Attempt.Seq == 0:
		say("No pass has read the pull request yet.")
	case record.State == ledger.Ready:
		say("Every service serves the head commit.")
	default:
		for _, s := range record.Services {
			if s.Failure != nil {
				say("%s failed: %s", s.Name, strings.Trim(string(s.Failure.Cause)+": "+s.Failure.Message, ": "))
			} else if s.State == ledger.Waiting {
				say("%s waits for the image %s.", s.Name, s.Image.Reference)
			} else if s.State != ledger.Ready {
				say("%s is %s.", s.Name, s.State)
			}
		}
	}
	if record.Verdict.Reason.Removes() && record.Owns() {
		say("Resources left to remove: %d.", len(previewOf(record).Resources))
	}
	if delay := record.Delay; delay.Message != "" {
		say("Retrying since %s: %s", timeOf(delay.Since.UTC()), delay.Message)
	}
	for _, command := range record.Inbox.Commands {
		say("The command %s waits for a pass.", command.Verb)
	}
	if len(sentences) == 0 {
		say("Deploying has begun.")
	}
	return sentences
}

func explain(record *ledger.Record) string {
	details := strings.Join(record.Verdict.Details, "; ")
	if sentence, known := map[ledger.Reason]string{
		ledger.BadConfig:     "The config has mistakes: " + details,
		ledger.NeedsApproval: "It is from a fork, and nobody has approved its head commit.",
		ledger.AtCap:         fmt.Sprintf("The repository is at its limit of previews, %d.", record.Verdict.Cap),
		ledger.Closed:        "The pull request is closed.",
		ledger.Uninstalled:   "The App is no longer installed on the repository.",
		ledger.NotOwner:      "The repository's owner is not in BOT_OWNERS.",
		ledger.NoConfig:      "There is no .github/preview.yaml.",
		ledger.Idle:          "The pull request was already idle when the bot first saw it.",
		ledger.Stopped:       "A command stopped it. A push or a redeploy brings it back.",
		ledger.Expired:       fmt.Sprintf("There was no push or command for %s.", record.Options.TTL),
		ledger.IsDraft:       "The pull request is a draft.",
		ledger.IsBot:         "Its author is a bot that is not in when.bots.",
		ledger.NeedsLabel:    "It lacks the label " + details + ".",
		ledger.OtherBase:     "Its base is not among " + details + ".",
		ledger.NoForks:       "It is from a fork, and BOT_FORK_SERVICE_ACCOUNT is not set.",
	}[record.Verdict.Reason]; known {
		return sentence
	}
	return fmt.Sprintf("The verdict is %s.", record.Verdict.Reason)
}
