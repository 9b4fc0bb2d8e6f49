package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// maxChangesBytes limits one database's list of schema changes. The lists of five databases then take
// less than half of a comment.
const maxChangesBytes = 6000

// databaseTrouble explains one cause that keeps a database from being made, read or dropped.
type databaseTrouble struct {
	headline string
	// text says what is wrong and who can fix it.
	text string
}

func databaseTroubleOf(cause fault.Cause) (_ databaseTrouble, ok bool) {
	trouble, ok := map[fault.Cause]databaseTrouble{
		fault.TemplateBusy: {
			headline: "Waiting for the database's template",
			text: "Someone is connected to the template, and PostgreSQL cannot clone a database that is in use. " +
				"If this lasts, **the operator can fix this** by ending that session.",
		},
		fault.DatabaseFull: {
			headline: "Waiting for room on the database server",
			text: "The database server has run out of disk, memory or connections. Removing other previews makes room. " +
				"**The operator can fix this** with a larger server, and `bot show` gives the server's message.",
		},
		fault.DatabaseDown: {
			headline: "Waiting for the database server",
			text: "The database server does not answer. It may be restarting. " +
				"If this lasts, **the operator can fix this**, and `bot doctor` checks the connection.",
		},
		fault.TemplateMissing: {
			headline: "Preview failed: the database's template does not exist",
			text: "The database server has no template of the name in `from`. " +
				"If the name is wrong, **the author can fix this** with a push. " +
				"Otherwise **the operator can**, by making the template with `bot database template`.",
		},
		fault.DatabaseRefused: {
			headline: "Preview failed: the database server refuses Previewbot",
			text: "The database server refuses what Previewbot asks of it. " +
				"**The operator can fix this**, and `bot doctor` checks the policy's `database` and its administrator.",
		},
	}[cause]
	return trouble, ok
}

// explain quotes the server's message only for a refusal, because other messages can differ on each retry.
func (t databaseTrouble) explain(cause fault.Cause, message string) string {
	if cause.Retryable() {
		return t.text + " Nothing is wrong with this pull request, and Previewbot keeps trying."
	}
	return t.text + " Previewbot keeps trying.\n\n" + codeBlock(message)
}

// explainFailedCopies says why the last try to make a database failed. The next try can run for
// minutes, and the record has no delay in that time. Each cause is explained once.
func (b *page) explainFailedCopies(p *ledger.Preview) {
	var explained []fault.Cause
	if showsDelay(p) {
		explained = append(explained, p.Delay.Cause)
	}
	for _, database := range p.Databases {
		trouble, known := databaseTroubleOf(database.Cause)
		if known && p.Verdict.Reason == ledger.Deploy && !slices.Contains(explained, database.Cause) {
			explained = append(explained, database.Cause)
			b.add("The last try to make the database " + codeSpan(database.Name) + " failed. " +
				trouble.explain(database.Cause, database.Message))
		}
	}
}

// addDatabases adds a line for each database, and below the line what the migrations changed.
func (b *page) addDatabases(p *ledger.Preview) {
	for i := range p.Databases {
		database := &p.Databases[i]
		line := "🗄️ The database " + codeSpan(database.Name) + " " + databaseStatus(p, database) + "."
		if rehearsal := database.Rehearsal; database.Ready && rehearsal.Commit != "" {
			line += " " + rehearsalSummary(rehearsal) + foldedChanges(rehearsal)
		}
		b.add(line)
	}
}

func databaseStatus(p *ledger.Preview, database *ledger.Database) string {
	template, empty := "the template "+codeSpan(database.From), database.From == ""
	_, serverDelays := databaseTroubleOf(p.Delay.Cause)
	heldUp := database.Cause != "" || showsDelay(p) && (serverDelays || deniesOwnSecrets(p.Delay))
	underWay := p.Verdict.Reason == ledger.Deploy && !heldUp
	switch {
	case database.Ready && empty:
		return "is ready, and began empty"
	case database.Ready:
		return "is ready, cloned from " + template
	case underWay && empty:
		return "is being created, empty"
	case underWay:
		return "is being cloned from " + template
	case empty:
		return "has yet to be created"
	default:
		return "has yet to be cloned from " + template
	}
}

func rehearsalSummary(r ledger.Rehearsal) string {
	text := "The migration at " + shortCommit(r.Commit)
	if r.Took > 0 {
		text += " took " + elapsed(r.Took)
	} else {
		text += " succeeded"
	}
	if r.Total == 0 {
		return text + ". No table, column or index has changed."
	}
	text += ". The schema has " + count(r.Total, "change")
	drops := 0
	for _, change := range r.Changes {
		if change.Action == spec.Dropped {
			drops++
		}
	}
	switch {
	case drops == 0:
		return text + "."
	case drops == len(r.Changes) && r.Total > drops:
		// Drops are stored first, so the changes that were not stored may be drops too.
		return text + ", with ⚠️ **at least " + count(drops, "drop") + "**."
	default:
		return text + ", with ⚠️ **" + count(drops, "drop") + "**."
	}
}

// foldedChanges lists the changes as a diff, in which GitHub shows a drop in red. It returns "" if
// there are none.
func foldedChanges(r ledger.Rehearsal) string {
	if r.Total == 0 {
		return ""
	}
	signs := map[spec.SchemaAction]string{spec.Added: "+", spec.Changed: "!", spec.Dropped: "-"}
	var list strings.Builder
	left := r.Total
	for _, change := range r.Changes {
		line := signs[change.Action] + " " + describeChange(change) + "\n"
		if list.Len()+len(line) > maxChangesBytes {
			break
		}
		list.WriteString(line)
		left--
	}
	if left > 0 {
		fmt.Fprintf(&list, "…and %d more", left)
	}
	return "\n\n<details><summary>What changed in the schema</summary>\n\n" +
		codeBlockOf("diff", list.String()) + "\n\n</details>"
}

// describeChange returns a schema change as one line of plain text, such as "added column orders.total: numeric".
func describeChange(change spec.SchemaChange) string {
	text := string(change.Action) + " " + change.Object + " " + change.Name
	if change.Detail != "" {
		text += ": " + change.Detail
	}
	return Line(text)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
