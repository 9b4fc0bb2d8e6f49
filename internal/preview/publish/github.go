// Package publish makes a pull request show its record: the comment, the check,
// the deployment and the reactions.
package publish

import "github.com/previewbot/previewbot/internal/report"

// CheckRun is one run of the check.
type CheckRun struct {
	ID int64
	// Number is the pull request that the run is about, or 0 for the merge queue.
	Number  int
	Commit  string
	Attempt int
	report.Check
}
