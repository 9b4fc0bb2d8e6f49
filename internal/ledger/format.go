package ledger

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Format is the version of the stored form. A new optional field in a struct that
// has UnknownFields needs no new format. Raise it for any other new field, for a
// field that an older replica must not ignore, and for a new kind of key.
const Format = 2

// UnknownFields holds the stored fields that a newer release added to a struct, so
// that this release writes them back. They go wherever a copy of the struct goes,
// and are dropped when the struct is replaced. The map is never edited.
type UnknownFields map[string]jsontext.Value

// openFormat1 derives the fields that format 1 did not store.
func (r *Record) openFormat1() {
	for i := range r.Inbox.Commands {
		r.Inbox.Commands[i].Actor = format1Actor(r.Inbox.Commands[i])
	}
	if reply := &r.Controls.Reply; reply.Command != (Command{}) {
		reply.Command.Actor = format1Actor(reply.Command)
	}
	// Only services and jobs are sure to be in the preview's own project and region.
	// If the settings have moved the preview, the last of them is the newest.
	for _, resource := range r.Resources {
		if resource.Kind == KindService || resource.Kind == KindJob {
			r.Place = Place{Project: resource.Project, Region: resource.Region}
		}
	}
}

func format1Actor(c Command) Actor {
	switch {
	case c.Comment != 0:
		return ActorCommenter
	case strings.HasPrefix(c.ID, "operator-"):
		return ActorOperator
	case c.Verb == VerbMergeGroup:
		return ActorMergeQueue
	default:
		return ActorRerun
	}
}
