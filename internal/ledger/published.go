package ledger

import (
	"slices"
	"time"
)

// Published is what the pull request shows, as far as the record can tell. It
// lets a report skip whatever is unchanged.
type Published struct {
	Comment     Comment      `json:"comment,omitzero"`
	Checks      []Check      `json:"checks,omitempty"`
	Deployments []Deployment `json:"deployments,omitempty"`
	// Reactions are owed to commands.
	Reactions []Reaction `json:"reactions,omitempty"`

	// Writing is stored before a write to GitHub and cleared once its outcome
	// is known. A pass that finds it set cannot trust the other fields.
	Writing bool `json:"writing,omitempty"`
	// AuditDue is when GitHub is next read to correct the other fields, and AuditUntil
	// is how long a write of unknown outcome could still land.
	AuditDue   time.Time `json:"auditDue,omitzero"`
	AuditUntil time.Time `json:"auditUntil,omitzero"`
	// Audits is the inbox's count when it was last acted on.
	Audits int64 `json:"audits,omitempty"`
	// Failures counts the reports in a row that ended in an error.
	Failures int `json:"failures,omitempty"`
	// Refusals holds the parts of a report that GitHub refuses.
	Refusals []Refusal `json:"refusals,omitempty"`

	Unknown UnknownFields `json:",inline"`
}

// Refusal is a part of the report that GitHub refuses because of a lock, an archive
// or a missing permission.
type Refusal struct {
	Part  string `json:"part"`
	Count int    `json:"count"`
	// At is the last try, and Until the next if nothing changes before then.
	At    time.Time `json:"at"`
	Until time.Time `json:"until,omitzero"`
}

// Comment is our one comment.
type Comment struct {
	// Sought means that the pull request's comments were searched for ours.
	Sought bool   `json:"sought,omitempty"`
	ID     int64  `json:"id,omitempty"`
	Hash   string `json:"hash,omitempty"`
}

// Check is the run of the Preview check for one attempt.
type Check struct {
	Commit  string `json:"commit"`
	Attempt int    `json:"attempt,omitempty"`
	// ID is zero until the run is known to exist.
	ID   int64  `json:"id,omitempty"`
	Hash string `json:"hash,omitempty"`
	// Conclusion is empty until the run is completed.
	Conclusion string `json:"conclusion,omitempty"`
}

// Deployment is a GitHub deployment that is live, or about to be.
type Deployment struct {
	ID      int64  `json:"id"`
	Commit  string `json:"commit"`
	Attempt int    `json:"attempt,omitempty"`
	// URL is the one in its success status, if it has one.
	URL string `json:"url,omitempty"`
}

// Reaction acknowledges a command.
type Reaction struct {
	Comment  int64 `json:"comment"`
	Accepted bool  `json:"accepted,omitempty"`
}

// maxChecks bounds the runs that are owed while GitHub refuses them.
const maxChecks = 100

// OweCheck notes that a commit must end in a completed check. A completed run
// cannot be reopened, so a new attempt after one gets a new run.
func (p *Published) OweCheck(commit string, attempt int) {
	i := slices.IndexFunc(p.Checks, func(c Check) bool { return c.Commit == commit })
	switch {
	case i < 0:
		p.Checks = append(p.Checks[max(0, len(p.Checks)+1-maxChecks):], Check{Commit: commit, Attempt: attempt})
	case p.Checks[i].Attempt == attempt:
	case p.Checks[i].Conclusion != "":
		p.Checks[i] = Check{Commit: commit, Attempt: attempt}
	default:
		p.Checks[i].Attempt, p.Checks[i].Hash = attempt, ""
	}
}
