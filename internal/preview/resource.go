package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// Every kind of resource goes through the same steps: intend before a write,
// verifyMarks after a read, and prune once it is no longer wanted.

// errForeign means that a name belongs to someone else.
var errForeign = errors.New("the resource does not carry our marks")

// kind says how one kind of resource is found and removed.
type kind struct {
	name ledger.Kind
	// after is the kind whose unwanted resources must be gone first.
	after ledger.Kind
	// remove makes one step, and reports whether the resource was seen to be
	// gone. If it was not, remove has scheduled the next step or returns an error.
	remove func(*pass, context.Context, ledger.Resource) (gone bool, _ error)
	// list is set for a kind that carries marks of its own. An optional kind's
	// listing may be refused.
	list     func(*Manager, context.Context) ([]marked, error)
	optional bool
}

// kinds lists every kind, in the order of removal.
func kinds() []kind {
	return []kind{
		{name: ledger.KindIAPViewers, remove: (*pass).removeViewers},
		{name: ledger.KindService, remove: (*pass).removeService, list: (*Manager).listServices},
		{name: ledger.KindInvokers, after: ledger.KindService, remove: (*pass).removeViewers},
		{name: ledger.KindAccount, after: ledger.KindService, remove: (*pass).removeAccount, list: (*Manager).listAccounts, optional: true},
		{name: ledger.KindSecretReaders, after: ledger.KindAccount, remove: (*pass).removeSecretGrant},
		{name: ledger.KindSlot, after: ledger.KindService, remove: (*pass).releaseSlot},
	}
}

// track returns r's entry in the working copy, which it adds if need be.
func (p *pass) track(r ledger.Resource) *ledger.Resource {
	if tracked := p.rec.Resource(r); tracked != nil {
		return tracked
	}
	r.Phase = ledger.Planned
	p.rec.Resources = append(p.rec.Resources, r)
	return &p.rec.Resources[len(p.rec.Resources)-1]
}

// intend makes the ledger name r before a write to it is sent.
func (p *pass) intend(ctx context.Context, r ledger.Resource) (*ledger.Resource, error) {
	tracked := p.track(r)
	tracked.WrittenAt = p.Now()
	return tracked, p.save(ctx)
}

func (p *pass) drop(r ledger.Resource) {
	p.rec.Resources = slices.DeleteFunc(p.rec.Resources, r.Same)
}

// verifyMarks returns nil if the marks that were read from r let us change it.
func (p *pass) verifyMarks(r ledger.Resource, marks spec.Marks) error {
	switch {
	case marks.Owner != p.owner(p.at.Key):
		p.drop(r)
		return errForeign
	case marks.Version > spec.MarksVersion:
		return &fault.Error{Kind: fault.Refused, Message: fmt.Sprintf("%s was marked by a newer version of Previewbot: upgrade this one", r.Name)}
	}
	return nil
}

// prune makes a step towards removing every resource that is not wanted.
func (p *pass) prune(ctx context.Context, wanted func(ledger.Resource) bool) error {
	var errs []error
	for _, kind := range kinds() {
		if slices.ContainsFunc(p.rec.Resources, func(r ledger.Resource) bool { return r.Kind == kind.after && !wanted(r) }) {
			continue
		}
		for _, r := range slices.Clone(p.rec.Resources) {
			if r.Kind != kind.name || wanted(r) {
				continue
			}
			gone, err := kind.remove(p, ctx, r)
			if gone {
				p.drop(r)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// tearDown works from the record alone: never from the config, or from GitHub.
func (p *pass) tearDown(ctx context.Context) error {
	for i := range p.rec.Services {
		endRetries(&p.rec.Services[i])
	}
	err := p.prune(ctx, func(ledger.Resource) bool { return false })
	if !p.rec.Owns() {
		p.rec.Services = nil
	}
	return err
}

// adopt tracks the marked resources that the sweep found. If the record is new,
// the ledger was lost, and the services' stamps restore what commands had
// decided.
func (p *pass) adopt(ctx context.Context) error {
	if found := p.rec.Inbox.Found; len(found) > 0 {
		for _, r := range found {
			r.Adopted = true
			p.track(r)
		}
		p.rec.Engaged = p.rec.Engaged || p.rec.Owns()
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if p.rec.Attempt.Seq > 0 {
		return nil
	}
	for _, r := range slices.Clone(p.rec.Resources) {
		if r.Kind != ledger.KindService {
			continue
		}
		live, err := p.observe(ctx, r)
		if err != nil && !errors.Is(err, errForeign) {
			return err
		}
		if live != nil {
			// A fork's commit is only ever stamped once it was approved.
			p.rec.Controls.Approved, p.rec.Controls.Requested = live.Stamp.Commit, live.Stamp.Requested
		}
	}
	return nil
}

// ignore returns err unless it is of one of the kinds.
func ignore(err error, kinds ...fault.Kind) error {
	if err == nil || slices.Contains(kinds, fault.Of(err).Kind) {
		return nil
	}
	return err
}
