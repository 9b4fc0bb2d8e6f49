// Package component is the contract between the engine and each kind of resource.
//
// A component manages one kind of resource, and lives in a package below this one.
// It gets a want and its own state, takes one step, and returns a Result. It never
// waits, never sees the record, and never imports another component.
package component

import (
	"context"
	"errors"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Component has the verbs that every kind of resource shares. Each component also
// has an Apply method, which takes that component's own Want, and a Listing if its
// resources carry marks. Every verb may be repeated, and may be cut off at any point.
type Component interface {
	// Observe reads a tracked resource that is not to be changed, and updates its
	// entry in the ledger. The phase is Gone if the resource is absent or not ours.
	Observe(ctx context.Context, r ledger.Resource) Result
	// Remove takes one step towards deleting a tracked resource. The phase is Gone
	// once the resource is seen to be absent or not ours. Until then, the result
	// has a due time or an error.
	Remove(ctx context.Context, r ledger.Resource) Result
}

// Want is what the plan asks of one component. Each component defines its own.
type Want interface {
	// Kind is the kind of resource that the want is for.
	Kind() ledger.Kind
}

// Phase is how far a component has got.
type Phase int

// The phases of a result.
const (
	// Pending means that the work is under way, or that its state is not known.
	Pending Phase = iota
	// Waiting means that someone else must push an image first.
	Waiting
	// Queued means that the work waits for a slot or a build machine.
	Queued
	Building
	Ready
	// Failed means that a person must change something.
	Failed
	Gone
)

// Result is what came of one step.
type Result struct {
	Phase Phase
	// Failure is set when the step has found a new reason to be Failed.
	Failure *ledger.Failure
	// Err is trouble that the engine retries with a backoff.
	Err error
	// Due is when to look again, or zero if nothing is awaited.
	Due time.Time
	// Timing holds the phases of the attempt that ended in this step.
	Timing ledger.Timing
	// Woken are the other records that this step marked as due.
	Woken []ledger.Key
}

// Error returns the result of a step that ended in err, which may be nil.
func Error(err error) Result { return Result{Err: err} }

// Add takes over another step's error, due time, timing and woken records. It
// leaves the phase and the failure as they are.
func (r *Result) Add(other Result) {
	if r.Err == nil {
		r.Err = other.Err
	} else if other.Err != nil {
		r.Err = errors.Join(r.Err, other.Err)
	}
	r.DueAt(other.Due)
	r.Timing = r.Timing.With(other.Timing)
	r.Woken = append(r.Woken, other.Woken...)
}

// DueAt brings the due time forward to t, unless t is zero or later.
func (r *Result) DueAt(t time.Time) { r.Due = ledger.Earliest(r.Due, t) }
