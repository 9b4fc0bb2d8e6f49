package preview

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// filesPatience is how long reads of the changed files may fail before every service is deployed.
	filesPatience = 5 * time.Second
	// maxAncestors bounds the pull requests whose files are read for one that is stacked on them.
	maxAncestors = 10
)

// selectServices records in next which services the changed files call for. The
// choice is made once for a commit. It returns nil for every service, which is
// also what a pull request that is untouched gets if someone asks for a preview.
//
// A failed read is no error. While it is retried, next.Selection.FailingSince is
// set, and only a verdict that removes the preview may be acted on.
func (p *pass) selectServices(
	ctx context.Context, next *ledger.Record, file *config.File,
) (only []string, untouched bool) {
	if !file.UsesPaths() {
		next.Selection = ledger.Selection{}
		return nil, false
	}
	rules := spec.Fingerprint(file.SelectionRules())
	// A fork's config can change while its head does not.
	rulesChanged := next.Pull.Fork && next.Selection.Rules != rules
	if !selectedFor(next.Selection, next.Pull) || rulesChanged {
		chosen, err := p.readSelection(ctx, next, file)
		if err != nil {
			p.log(ctx, slog.LevelWarn, "could not read the changed files", slog.Any("error", err))
			if p.retryFiles(next, err) {
				return nil, false
			}
			chosen = everyService(file, ledger.FilesUnreadable)
		}
		chosen.Head, chosen.Base, chosen.Rules = next.Pull.Head, next.Pull.Base, rules
		next.Selection = chosen
	}
	selection := &next.Selection
	selection.FailingSince, selection.LeftOut = time.Time{}, leftOut(file, selection.Services)
	if len(selection.Services) == 0 {
		return nil, true
	}
	return selection.Services, false
}

func selectedFor(selection ledger.Selection, pull ledger.Pull) bool {
	return selection.Head == pull.Head && selection.Base == pull.Base
}

// retryFiles schedules another read of the changed files, or reports that none is worth waiting for.
func (p *pass) retryFiles(next *ledger.Record, err error) bool {
	since := ledger.Earliest(next.Selection.FailingSince, p.Now())
	// One refusal does not replace an earlier choice, which may be running.
	refused := fault.Is(err, fault.Refused) && next.Selection.Base == "" && !next.Owns()
	approving := next.Pull.Fork && next.Inbox.Has(ledger.VerbApprove)
	if refused || approving || p.reached(since.Add(filesPatience)) {
		return false
	}
	// The working copy gets the time too, since next is dropped if there is no verdict.
	next.Selection.FailingSince, p.rec.Selection.FailingSince = since, since
	p.deployIn(time.Second)
	return true
}

// awaitsFiles reports whether a verdict could change once the changed files are read.
func awaitsFiles(rec *ledger.Record, file *config.File) bool {
	return file != nil && !rec.Selection.FailingSince.IsZero() && !rec.Verdict.Reason.Removes()
}

// readSelection chooses the services for the changes of a pull request and of
// its ancestors, since its commit holds them all.
func (p *pass) readSelection(ctx context.Context, next *ledger.Record, file *config.File) (ledger.Selection, error) {
	changed, complete, err := p.GitHub.ChangedFiles(ctx, p.at)
	if err != nil || !complete {
		return everyService(file, ledger.FilesCutShort), err
	}
	chosen := ledger.Selection{Services: file.Select(changed)}
	// Format 1 has no Rules and counted no ancestors. An upgrade must not deploy more.
	upgraded := selectedFor(next.Selection, next.Pull) && next.Selection.Rules == ""
	if !next.Pull.Stacked || upgraded || len(chosen.Services) == len(file.Services) {
		return chosen, nil
	}
	open, err := p.GitHub.OpenPulls(ctx, p.at)
	if err != nil {
		return chosen, err
	}
	numbers := ancestors(next.Pull, open)
	if len(numbers) > maxAncestors {
		return everyService(file, ledger.TooManyAncestors), nil
	}
	for _, number := range numbers {
		changed, complete, err := p.GitHub.ChangedFiles(ctx, p.at.WithNumber(number))
		if err != nil || !complete {
			return everyService(file, ledger.FilesCutShort), err
		}
		for _, name := range file.Select(changed) {
			if !slices.Contains(chosen.Services, name) {
				chosen.Services = append(chosen.Services, name)
				chosen.Inherited = append(chosen.Inherited, ledger.Inherited{Service: name, From: number})
			}
		}
	}
	return chosen, nil
}

// ancestors returns the open pull requests on which pull is stacked, nearest
// first. It stops once it has more than maxAncestors. A fork's branch is no
// base, whatever its name.
func ancestors(pull ledger.Pull, open []ledger.Pull) (numbers []int) {
	for queue := []ledger.Pull{pull}; len(queue) > 0 && len(numbers) <= maxAncestors; queue = queue[1:] {
		child := queue[0]
		if !child.Stacked {
			continue
		}
		for _, parent := range open {
			seen := parent.Number == pull.Number || slices.Contains(numbers, parent.Number)
			if parent.Branch == child.Base && !parent.Fork && !seen {
				numbers, queue = append(numbers, parent.Number), append(queue, parent)
			}
		}
	}
	return numbers
}

func everyService(file *config.File, why ledger.UnknownFiles) ledger.Selection {
	selection := ledger.Selection{Unknown: why}
	for i := range file.Services {
		selection.Services = append(selection.Services, file.Services[i].Name)
	}
	return selection
}

// leftOut returns nothing for an empty selection, which deploys every service or none.
func leftOut(file *config.File, selected []string) (left []ledger.LeftOut) {
	if len(selected) == 0 {
		return nil
	}
	for i := range file.Services {
		if name := file.Services[i].Name; !slices.Contains(selected, name) {
			left = append(left, ledger.LeftOut{Service: name, Fallback: file.FallbackInUse(name, selected)})
		}
	}
	return left
}
