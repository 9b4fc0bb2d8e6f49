package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/report"
)

// lateAfter is how overdue a pass must be to call for attention.
const lateAfter = 15 * time.Minute

// urgency orders what needs a person, from nothing up.
type urgency int

const (
	calm urgency = iota
	awaitsApproval
	delayed
	broken
	// leaking means that something may be running that nobody wants.
	leaking
)

// row is the little that the overview keeps of a record.
type row struct {
	Key                                       ledger.Key
	Repository, Title, Author, Branch, Commit string
	State                                     ledger.State
	// Headline says what is happening or, with an Urgency, what is wrong.
	Headline string
	Urgency  urgency
	// Moving means that it is expected to change without anyone's doing.
	Moving           bool
	Link             string
	Started, Expires time.Time

	// listed is false for a record that the overview leaves out.
	listed            bool
	read              time.Time
	holdsSlot, inLine bool
	// idleCost is in US dollars a month.
	idleCost float64
	readies  []ready
	// words is what a search looks in, in lower case.
	words string
}

// ready is one attempt's way from being asked for to serving.
type ready struct {
	at   time.Time
	took time.Duration
	of   *row
}

func rowOf(record *ledger.Record, read time.Time) *row {
	summary, pull, reason := operator.PreviewOf(record), record.Pull, record.Verdict.Reason
	r := &row{
		Key: record.Key, Repository: pull.Repository, Author: report.Line(pull.Author), Branch: report.Line(pull.Branch),
		Title:  cmp.Or(report.Line(pull.Title), fmt.Sprint("Pull request ", record.Key.Number)),
		Commit: record.Attempt.Commit, State: summary.State, Started: record.Attempt.Started, Expires: summary.ExpiresAt,
		Moving: moving(record), Link: summary.Link, read: read, inLine: reason == ledger.AtCap,
		listed: !record.Finished() && operator.Listed(record),
	}
	r.Urgency, r.Headline = triage(record, read)
	r.holdsSlot = !r.inLine && slices.ContainsFunc(record.Resources, func(r ledger.Resource) bool { return r.Kind == ledger.KindSlot })
	words := []string{r.Name(), r.Title, r.Author, r.Branch, r.Commit}
	for _, service := range record.Services {
		words = append(words, service.Ref.Name)
		if service.Revision != "" && record.Resource(ledger.Resource{Kind: ledger.KindService, Ref: service.Ref}) != nil {
			r.idleCost += float64(service.Profile.MinInstances) * report.MonthlyCost(service.Profile)
		}
	}
	r.words = strings.ToLower(strings.Join(words, " "))
	counted := 0
	for _, event := range record.History {
		// An attempt that is ready again after a repair counts once.
		if event.State == ledger.Ready && event.Attempt != counted && !event.Started.IsZero() {
			r.readies, counted = append(r.readies, ready{event.At, max(0, event.At.Sub(event.Started)), r}), event.Attempt
		}
	}
	return r
}

// Name is OWNER/NAME#NUMBER.
func (r *row) Name() string {
	return operator.Preview{Repository: r.Repository, RepositoryID: r.Key.Repo, Number: r.Key.Number}.Name()
}

// Page is the path of the preview's own page.
func (r *row) Page() string { return plan.PagePath(r.Key) }

// Brief is the Headline without what the state beside it says.
func (r *row) Brief() string { return strings.TrimPrefix(r.Headline, "Preview failed: ") }

// Working reports whether the bot, and not a person, has the next step.
func (r *row) Working() bool {
	return r.Urgency != awaitsApproval && (r.State == ledger.Queued || transient(r.State, ledger.Deploy))
}

// transient reports whether a state ends by itself.
func transient(state ledger.State, reason ledger.Reason) bool {
	return state == ledger.Building || state == ledger.Deploying || state == ledger.Waiting && reason != ledger.NeedsApproval
}

func moving(record *ledger.Record) bool {
	logsDue := func(failure *ledger.Failure) bool { return failure != nil && !failure.LogsDue.IsZero() }
	return transient(record.State, record.Verdict.Reason) || record.Woken() || record.Lease.Holder != "" ||
		logsDue(record.HookFailure()) || slices.ContainsFunc(record.Services, func(s ledger.Service) bool { return logsDue(s.Failure) })
}

// triage judges a record as of when it was read.
func triage(record *ledger.Record, read time.Time) (urgency, string) {
	headline, due := report.Headline(&record.Preview), record.Due()
	switch {
	case record.Hooks.Left != nil:
		return leaking, "The teardown hook kept failing, so something may be left"
	case record.Stuck(read):
		return leaking, "Its removal is stuck"
	case record.State == ledger.Failed:
		return broken, headline
	case !due.IsZero() && read.Sub(due) > lateAfter:
		return delayed, "Previewbot is late in looking at it"
	case record.Delay.Lasting:
		return delayed, headline
	case record.Verdict.Reason == ledger.NeedsApproval:
		return awaitsApproval, headline
	case record.Attempt.Seq == 0:
		return calm, "Reading the pull request"
	default:
		return calm, headline
	}
}
