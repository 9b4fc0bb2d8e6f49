package component

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// Marked is a resource as a listing shows it. The marks of a stranger's are zero.
type Marked struct {
	ledger.Resource
	Marks spec.Marks
}

// Listing finds every resource of one kind by its marks, with no help from the ledger.
type Listing struct {
	Kind ledger.Kind
	List func(ctx context.Context) ([]Marked, error)
	// Optional means that an operator who does not use the kind may refuse the listing.
	Optional bool
	// Watched means that the sweep also looks for changes to what is tracked.
	Watched bool
	// Server is the database server that is listed, if the kind does not live in the project.
	Server string
}
