package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// Every kind of resource goes through the same steps: intend before a write,
// verifyMarks after a read, and prune once it is no longer wanted.

// errForeign means that a name belongs to someone else.
var errForeign = errors.New("the resource does not carry our marks")

// kind says how one kind of resource is found and removed.
type kind struct {
	name ledger.Kind
	// after holds the kinds whose unwanted resources must be gone first.
	after []ledger.Kind
	// remove makes one step, and reports whether the resource was seen to be
	// gone. If it was not, remove has scheduled the next step or returns an error.
	remove func(*pass, context.Context, ledger.Resource) (gone bool, _ error)
	// list is set for a kind that carries marks of its own. An optional kind's
	// listing may be refused.
	list     func(*Manager, context.Context) ([]component.Marked, error)
	optional bool
	// watched means that the sweep also looks for changes to what is tracked.
	watched bool
}

// kinds lists every kind, in the order of removal.
func kinds() []kind {
	type after = []ledger.Kind
	const service, build, job, account = ledger.KindService, ledger.KindBuild, ledger.KindJob, ledger.KindAccount
	return []kind{
		{name: ledger.KindIAPViewers, remove: (*pass).removeViewers},
		{name: service, remove: (*pass).removeService, list: (*Manager).listServices, watched: true},
		{name: build, remove: (*pass).removeBuild, list: (*Manager).listBuilds},
		{name: ledger.KindSource, after: after{build}, remove: (*pass).removeSource, list: (*Manager).listSources},
		{name: ledger.KindInvokers, after: after{service}, remove: (*pass).removeViewers},
		// The teardown hook finds no service connected, and still has its image,
		// account and secrets.
		{name: job, after: after{service}, remove: (*pass).removeJob, list: (*Manager).listJobs, optional: true, watched: true},
		{name: ledger.KindImage, after: after{service, build, job}, remove: (*pass).removeImage, list: (*Manager).listImages},
		{name: account, after: after{service, job}, remove: (*pass).removeAccount, list: (*Manager).listAccounts, optional: true, watched: true},
		{name: ledger.KindSecretReaders, after: after{account, job}, remove: (*pass).removeSecretGrant},
		{name: ledger.KindSlot, after: after{service}, remove: (*pass).releaseSlot},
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
	if tracked := p.rec.Resource(r); tracked != nil && len(tracked.Members) > 0 {
		p.noteLateEdits(tracked)
	}
	p.rec.Resources = slices.DeleteFunc(p.rec.Resources, r.Same)
}

// noteApp keeps the record's resources ours when the operator changes the App.
// What the earlier App published cannot be edited, so it is published anew.
func (p *pass) noteApp() {
	rec := &p.rec
	if !p.mayDeploy || rec.App == p.App {
		return
	}
	if rec.App != 0 {
		p.addFormerApp(rec.App)
	}
	rec.App = p.App
}

func (p *pass) addFormerApp(app int64) {
	p.rec.FormerApps = append(slices.Clip(p.rec.FormerApps), app)
	if p.mayDeploy {
		p.rec.Published = ledger.Published{Audits: p.rec.Published.Audits}
	}
}

// isOurs reports whether marks are this pull request's, under this App or an
// earlier one. A record of format 1 names no App, but its UIDs tell the same.
func (p *pass) isOurs(marks spec.Marks, uid string) bool {
	switch {
	case marks.Repo != p.at.Repo || marks.Number != p.at.Number:
		return false
	case marks.App == p.App || marks.App == p.rec.App || slices.Contains(p.rec.FormerApps, marks.App):
		return true
	case uid != "" && slices.ContainsFunc(p.rec.Resources, func(r ledger.Resource) bool { return r.UID == uid }):
		p.addFormerApp(marks.App)
		return true
	default:
		return false
	}
}

// verifyMarks returns nil if the marks that were read from r let us change it.
func (p *pass) verifyMarks(ctx context.Context, r ledger.Resource, marks spec.Marks, uid string) error {
	switch {
	case !p.isOurs(marks, uid):
		if tracked := p.rec.Resource(r); tracked != nil && tracked.Phase == ledger.Present {
			p.log(ctx, slog.LevelWarn, "a tracked resource no longer carries our marks, and is left alone",
				slog.String("kind", string(r.Kind)), slog.String("name", r.Name))
		}
		p.drop(r)
		return errForeign
	case marks.Version > spec.MarksVersion:
		return &fault.Error{Kind: fault.Refused, Message: fmt.Sprintf("%s was marked by a newer version of Previewbot: upgrade this one", r.Name)}
	}
	return nil
}

// sighting is what a read showed of a resource that has generations.
type sighting struct {
	marks      spec.Marks
	uid        string
	generation int64
	// settled means that its last write has had its effect.
	settled, deleting bool
}

// notePresence keeps the record true of a resource that was read.
func (p *pass) notePresence(ctx context.Context, r ledger.Resource, seen sighting) error {
	if err := p.verifyMarks(ctx, r, seen.marks, seen.uid); err != nil {
		return err
	}
	tracked := p.track(r)
	if tracked.UID == seen.uid && seen.generation < tracked.Generation {
		return &fault.Error{Kind: fault.Conflict, Cause: fault.Unavailable, Message: "Cloud Run does not show the last write to " + r.Name + " yet"}
	}
	if seen.generation != tracked.Generation || seen.settled {
		tracked.Operation = ""
	}
	tracked.Phase, tracked.UID, tracked.Generation = ledger.Present, seen.uid, seen.generation
	if seen.deleting {
		tracked.Phase = ledger.Deleting
	}
	return nil
}

// noteAbsence takes the error of a read, and returns nil if it says that the
// resource is not there.
func (p *pass) noteAbsence(r ledger.Resource, err error) error {
	if tracked := p.rec.Resource(r); tracked != nil && fault.Is(err, fault.NotFound) {
		tracked.Phase, tracked.UID, tracked.Generation, tracked.Operation = ledger.Planned, "", 0, ""
	}
	return fault.Ignore(err, fault.NotFound)
}

// sendDelete starts the deletion of a resource that was just read.
func (p *pass) sendDelete(ctx context.Context, r ledger.Resource, send func() (spec.Accepted, error)) (gone bool, _ error) {
	p.track(r).Written = 0
	tracked, err := p.intend(ctx, r)
	if err != nil {
		return false, err
	}
	accepted, err := send()
	if err != nil {
		return fault.Is(err, fault.NotFound), fault.Ignore(err, fault.NotFound)
	}
	tracked.Phase, tracked.Generation, tracked.Operation = ledger.Deleting, max(accepted.Generation, tracked.Generation), accepted.Operation
	p.log(ctx, slog.LevelInfo, string(r.Kind)+" deleted", slog.String(string(r.Kind), r.Name))
	p.await(r, p.Now())
	return false, nil
}

// await schedules the next look at a resource that has been changing since a
// time. With an operation to watch, that look is only a backstop.
func (p *pass) await(r ledger.Resource, since time.Time) {
	interval := schedule.PollInterval(p.Now().Sub(since), schedule.MaxBackoff)
	if tracked := p.rec.Resource(r); tracked != nil && tracked.Operation != "" {
		interval = max(interval, 15*time.Second)
	}
	p.deployIn(interval)
}

// prune makes a step towards removing every resource that is not wanted.
func (p *pass) prune(ctx context.Context, wanted func(ledger.Resource) bool) error {
	unwanted := func(kinds ...ledger.Kind) (found []ledger.Resource) {
		for i := range p.rec.Resources {
			if r := &p.rec.Resources[i]; slices.Contains(kinds, r.Kind) && !wanted(*r) {
				found = append(found, *r)
			}
		}
		return found
	}
	var errs []error
	for _, kind := range kinds() {
		if len(unwanted(kind.after...)) > 0 {
			continue
		}
		for _, r := range unwanted(kind.name) {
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
	p.abandonWork()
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
	rediscovered, err := p.rediscover(ctx)
	if err != nil {
		return err
	}
	if found := slices.Concat(p.rec.Inbox.Found, rediscovered); len(found) > 0 {
		for _, r := range found {
			r.Adopted = true
			p.track(r)
		}
		p.rec.HasReported = p.rec.HasReported || slices.ContainsFunc(p.rec.Resources, ledger.Resource.ProvesOwnership)
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if p.rec.Attempt.Seq > 0 || !p.rec.Owns() {
		return nil
	}
	p.rec.Published.AuditDue = p.Now()
	for _, r := range slices.Clone(p.rec.Resources) {
		if r.Kind != ledger.KindService {
			continue
		}
		live, err := p.observe(ctx, r)
		if ignoreForeign(err) != nil {
			return err
		}
		if live != nil {
			// A fork's commit is only ever stamped once it was approved.
			p.rec.Controls.Approved, p.rec.Controls.Requested = live.Stamp.Commit, live.Stamp.Requested
		}
	}
	return nil
}

func ignoreForeign(err error) error {
	if errors.Is(err, errForeign) {
		return nil
	}
	return err
}
