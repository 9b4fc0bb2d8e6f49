// Package sweep compares GitHub, the cloud and the ledger, and marks whatever
// disagrees as due. It changes nothing outside the ledger.
package sweep

import (
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Repository is one that an installation covers.
type Repository struct {
	ID int64
	// Name is OWNER/NAME.
	Name              string
	Private, Archived bool
	// NothingOpen means that it has no open issue or pull request, or has pull requests turned off.
	NothingOpen bool
}

// RecentComment is a comment on an issue or a pull request.
type RecentComment struct {
	Number           int
	Created, Updated time.Time
	// Command is nil if the comment has none.
	Command *ledger.Command
}
