package ledger

import "github.com/previewbot/previewbot/internal/fault"

// State is the one word by which a preview is announced.
type State string

// The states of the comment's marker.
const (
	Queued    State = "queued"
	Waiting   State = "waiting"
	Building  State = "building"
	Deploying State = "deploying"
	Ready     State = "ready"
	Failed    State = "failed"
	Skipped   State = "skipped"
	Removed   State = "removed"
)

// Reason says why a pull request's head is not being deployed.
type Reason string

// Deploy is the absence of any reason.
const Deploy Reason = ""

// Reasons that leave a running preview as it is.
const (
	BadConfig     Reason = "bad-config"
	NeedsApproval Reason = "needs-approval"
	AtCap         Reason = "at-cap"
)

// Reasons for which a pull request owns nothing.
const (
	Closed      Reason = "closed"
	Uninstalled Reason = "uninstalled"
	NotOwner    Reason = "not-owner"
	NoConfig    Reason = "no-config"
	Idle        Reason = "idle"
	Stopped     Reason = "stopped"
	Expired     Reason = "expired"
	IsDraft     Reason = "draft"
	IsBot       Reason = "bot"
	NeedsLabel  Reason = "label"
	OtherBase   Reason = "base"
	NoPaths     Reason = "paths"
	NoForks     Reason = "no-forks"
)

// Removes reports whether the reason calls for a teardown.
func (r Reason) Removes() bool {
	return r != Deploy && r != BadConfig && r != NeedsApproval && r != AtCap
}

// Final reports whether the pull request is closed or out of the bot's reach.
func (r Reason) Final() bool { return r == Closed || r == Uninstalled || r == NotOwner }

// Filtered reports whether the config's `when` or `paths` leave the pull request out.
func (r Reason) Filtered() bool {
	return r == IsDraft || r == IsBot || r == NeedsLabel || r == OtherBase || r == NoPaths
}

// Verdict is the manager's decision about a pull request.
type Verdict struct {
	Reason Reason `json:"reason,omitempty"`
	// Details are the config's problems, the label that is missing, or the
	// bases that are previewed.
	Details []string `json:"details,omitempty"`
	// Cause is GitHubRefuses if the config is bad only because the App may not read
	// it. The one detail is then GitHub's answer.
	Cause fault.Cause `json:"cause,omitempty"`
	// Cap is the repository's max_previews, for AtCap.
	Cap int `json:"cap,omitempty"`
}
