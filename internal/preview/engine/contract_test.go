package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/spec"
)

// This file is the contract that the component of every row of kinds() passes. Each
// clause runs the real engine over the stand-ins of fakes_test.go. A new kind needs
// one subject in subjects_test.go.

// clause is one promise of the contract.
type clause string

const (
	createTwice   clause = "create twice"
	loseReply     clause = "lose the reply"
	createForeign clause = "create at a foreign name"
	removeForeign clause = "remove at a foreign name"
	removePresent clause = "remove what exists"
	removeAbsent  clause = "remove what is absent"
	foundByMarks  clause = "be found by its marks"
)

// subject is what the contract needs to know of one kind.
type subject struct {
	kind ledger.Kind
	// config is a preview.yaml whose first pass creates one resource of the kind.
	config string
	// markedBy is the kind that carries the marks, if this kind has none of its own.
	markedBy ledger.Kind
	// resends says why the create may be sent again after a lost reply, if it may.
	resends string
	// refusal is set if the kind has only one name. It is part of the error for a name that is someone else's.
	refusal string
	// exempt says why a clause cannot apply to the kind.
	exempt map[clause]string
}

// longWait outlasts every time in which a resource may be hidden or a write may land.
const longWait = 15 * time.Minute

func TestContract(t *testing.T) {
	clauses := map[clause]func(*testing.T, subject){
		createTwice: testCreateTwice, loseReply: testLoseReply,
		createForeign: testCreateForeign, removeForeign: testRemoveForeign,
		removePresent: testRemovePresent, removeAbsent: testRemoveAbsent,
		foundByMarks: testFoundByMarks,
	}
	all := subjects()
	for _, row := range new(Engine).kinds() {
		t.Run(string(row.name), func(t *testing.T) {
			i := slices.IndexFunc(all, func(s subject) bool { return s.kind == row.name })
			if i < 0 {
				t.Fatal("the kind has no subject; add one to subjects_test.go")
			}
			for name, test := range clauses {
				t.Run(string(name), func(t *testing.T) {
					if reason := all[i].exempt[name]; reason != "" {
						t.Log("does not apply: " + reason)
						return
					}
					test(t, all[i])
				})
			}
		})
	}
}

// Removal goes through the rows backwards, so it could not wait for a user in an earlier row.
func TestKindsUseOnlyEarlierRows(t *testing.T) {
	var earlier []ledger.Kind
	for _, row := range new(Engine).kinds() {
		for _, used := range row.uses {
			if !slices.Contains(earlier, used) {
				t.Errorf("%s uses %s, which is not an earlier row", row.name, used)
			}
		}
		if slices.Contains(earlier, row.name) {
			t.Errorf("%s has two rows", row.name)
		}
		earlier = append(earlier, row.name)
	}
}

func TestEveryListingIsUnderContract(t *testing.T) {
	for _, s := range subjects() {
		if _, listed := newWorld(t, s).listing(); listed && s.exempt[foundByMarks] != "" {
			t.Errorf("%s has a listing, so it must pass %q", s.kind, foundByMarks)
		}
	}
}

func testCreateTwice(t *testing.T, s subject) {
	w := newWorld(t, s)
	w.deploy()
	w.deploy()
	w.wantOne()
	w.wait(longWait)
	w.deploy()
	w.wantOne()
	w.wantOneCreate()
}

func testLoseReply(t *testing.T, s subject) {
	for name, crash := range map[string]bool{"the pass ends": false, "the process dies": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			w.loseReply, w.crashOnLoss = true, crash
			w.pass(w.deployStep)
			if w.loseReply {
				t.Fatal("no create was sent")
			}
			for _, wait := range []time.Duration{time.Second, longWait} {
				w.wait(wait)
				w.deploy()
				w.wantOne()
			}
			if s.resends == "" {
				w.wantOneCreate()
			}
		})
	}
}

// forEachStranger runs a test for each way in which marks can be someone else's.
func forEachStranger(t *testing.T, test func(*testing.T, spec.Marks)) {
	otherPull, otherRepository, otherApp := owner(), owner(), owner()
	otherPull.Number++
	otherRepository.Repo++
	otherApp.App++
	for name, marks := range map[string]spec.Marks{
		"no marks":             {},
		"another pull request": otherPull.Mark("web"),
		"another repository":   otherRepository.Mark("web"),
		"another App":          otherApp.Mark("web"),
	} {
		t.Run(name, func(t *testing.T) { test(t, marks) })
	}
}

func testCreateForeign(t *testing.T, s subject) {
	rehearsal := newWorld(t, s)
	rehearsal.deploy()
	usual := rehearsal.marked()
	forEachStranger(t, func(t *testing.T, marks spec.Marks) {
		w := newWorld(t, s)
		w.add(thing{Kind: usual.Kind, Ref: usual.Ref, Marks: marks})
		w.wait(time.Minute)
		before := w.about(usual.Ref)
		deploy, wantCreates := w.deploy, w.wantOneCreate
		if s.refusal != "" {
			deploy, wantCreates = w.wantRefusal, w.wantNoCreate
		}
		deploy()
		w.wait(longWait)
		deploy()
		w.wantUnchanged(usual.Ref, before)
		wantCreates()
		if w.stored.Resource(usual.resource()) != nil {
			t.Errorf("the ledger names the stranger's %s", usual.Name)
		}
	})
}

func testRemoveForeign(t *testing.T, s subject) {
	forEachStranger(t, func(t *testing.T, marks spec.Marks) {
		w := newWorld(t, s)
		w.deploy()
		w.wait(longWait)
		r, replaced := w.wantOne(), w.marked()
		replaced.Marks, replaced.UID = marks, "the stranger's"
		before := w.about(replaced.Ref)
		if result := w.remove(r); result.Phase != component.Gone {
			t.Errorf("Remove = %+v, want Gone", result)
		}
		w.wantUnchanged(replaced.Ref, before)
	})
}

func testRemovePresent(t *testing.T, s subject) {
	w := newWorld(t, s)
	w.deploy()
	r := w.wantOne()
	const maxSteps = 3
	for range maxSteps {
		w.wait(time.Minute)
		result := w.remove(r)
		if result.Phase == component.Gone {
			if left := w.all(s.kind); len(left) > 0 {
				t.Errorf("Remove is Gone, but %s exists", left[0].Name)
			}
			return
		}
		if result.Due.IsZero() {
			t.Fatal("Remove is not Gone, and has no due time")
		}
	}
	t.Errorf("Remove is not Gone after %d steps", maxSteps)
}

func testRemoveAbsent(t *testing.T, s subject) {
	for name, isDeleted := range map[string]func(*thing) bool{
		"alone":           func(x *thing) bool { return x.Kind == s.kind },
		"with everything": func(*thing) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, s)
			w.deploy()
			r := w.wantOne()
			w.things = slices.DeleteFunc(w.things, isDeleted)
			w.wait(longWait)
			if result := w.remove(r); result.Phase != component.Gone {
				t.Errorf("Remove = %+v, want Gone", result)
			}
		})
	}
}

func testFoundByMarks(t *testing.T, s subject) {
	w := newWorld(t, s)
	w.deploy()
	r := w.wantOne()
	listing, listed := w.listing()
	if !listed {
		t.Fatal("Listings has none for the kind")
	}
	found, err := listing.List(t.Context())
	if err != nil || len(found) != 1 {
		t.Fatalf("List = %+v, %v; want one resource", found, err)
	}
	if got := found[0]; !got.Same(r) || got.Role != r.Role {
		t.Errorf("the listing has %+v, but the ledger has %+v", got.Resource, r)
	}
	if got, want := found[0].Marks, owner().Mark(r.Role); got != want {
		t.Errorf("the listing has the marks %+v, want %+v", got, want)
	}
}

// wantOne requires that exactly one resource of the subject's kind exists, and that
// the ledger names that resource. It returns the ledger's entry.
func (w *world) wantOne() ledger.Resource {
	w.t.Helper()
	existing := w.all(w.subject.kind)
	if len(existing) != 1 {
		w.t.Fatalf("%d resources exist, want 1: %s", len(existing), describe(existing))
	}
	tracked := w.stored.Resource(existing[0].resource())
	if tracked == nil {
		w.t.Fatalf("the ledger does not name %s", existing[0].Name)
	}
	return *tracked
}

func (w *world) wantOneCreate() {
	w.t.Helper()
	if w.creates != 1 {
		w.t.Errorf("%d creates were sent, want 1", w.creates)
	}
}

func (w *world) wantNoCreate() {
	w.t.Helper()
	if w.creates != 0 {
		w.t.Errorf("%d creates were sent, want none", w.creates)
	}
}

// wantRefusal runs a pass, which must report that the name is someone else's and deploy no service.
func (w *world) wantRefusal() {
	w.t.Helper()
	err := w.pass(w.deployStep).Err
	if !fault.Is(err, fault.Refused) || !strings.Contains(err.Error(), w.subject.refusal) {
		w.t.Fatalf("Deploy: %v, want a refusal that says %q", err, w.subject.refusal)
	}
	if strings.Contains(err.Error(), spec.OwnSecretPrefix) {
		w.t.Errorf("the refusal shows a secret's name: %v", err)
	}
	if services := w.all(ledger.KindService); len(services) > 0 {
		w.t.Errorf("%s was deployed in spite of the refusal", describe(services))
	}
}

func (w *world) wantUnchanged(ref spec.Ref, before []thing) {
	w.t.Helper()
	if diff := cmp.Diff(before, w.about(ref)); diff != "" {
		w.t.Errorf("the stranger's %s was changed (-before +after):\n%s", ref.Name, diff)
	}
}

func describe(things []*thing) (text string) {
	for _, x := range things {
		text += fmt.Sprintf("[%s %s]", x.Name, x.Member)
	}
	return text
}
