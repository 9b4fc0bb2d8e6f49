package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

// What the operator does: choose the settings, and run commands from a laptop.

const (
	team       = "group:dev@example.com"
	contractor = "user:contractor@example.com"
)

// rules are the settings and the policy, as the model knows them. The checks read
// these, and never the product's parsed policy.
type rules struct {
	noPublic bool
	// viewersRemoved counts from the end of team and contractor.
	viewersRemoved int
	// noLabs leaves the second repository's owner out of the owners.
	noLabs     bool
	forkBuilds bool
	// uncapped lifts max_previews. Only a laptop has it.
	uncapped bool
}

func (r rules) viewers() []string { return []string{team, contractor}[:2-r.viewersRemoved] }

func (r rules) allows(repo *repository) bool { return !r.noLabs || repo.owner.Account != "labs" }

// settings returns the rules as the product takes them.
func (b *bench) settings(r rules) plan.Settings {
	if settings, known := b.parsed[r]; known {
		return settings
	}
	text := fmt.Sprintf("rules:\n  - repositories: ['*']\n    secrets: [preview-*]\n    public: %t\n", !r.noPublic)
	if len(r.viewers()) > 0 {
		text += "    viewers: ['" + strings.Join(r.viewers(), "', '") + "']\n"
	}
	if !r.uncapped {
		text += fmt.Sprintf("    max_previews: %d\n", maxPreviews)
	}
	if r.forkBuilds {
		text += "    fork_build_account: " + forkBuildAccount + "\n"
	}
	policy, err := config.ParsePolicy("policy.yaml", []byte(text))
	if err != nil {
		panic(err)
	}
	settings := plan.Settings{
		App: app, Owners: plan.Owners{"acme", "labs"}, Policy: policy,
		RuntimeAccount: runtimeAccount, ForkAccount: forkAccount, BuildAccount: buildAccount,
		Gateway: plan.GatewaySettings{Image: gatewayImage, BotURL: "https://bot.example.com"},
		Lease:   lease, SweepInterval: sweepInterval,
		Naming:      plan.Naming{Place: place(), NameTemplate: plan.DefaultNameTemplate},
		Fingerprint: fmt.Sprint(r), Identity: fmt.Sprint(r),
	}
	if r.noLabs {
		settings.Owners = settings.Owners[:1]
	}
	b.parsed[r] = settings
	return settings
}

func place() spec.Place { return spec.Place{Project: project, Number: "123456789012", Region: region} }

// rulesLinger is how long replaced rules may still be acted on. An old replica
// overlaps with the new ones, and its last write to the ledger can land late.
const rulesLinger = 15 * time.Minute

type formerRules struct {
	rules
	until time.Duration
}

// recentRules returns the server's rules, and those that may still be acted on.
func (w *world) recentRules() []rules {
	recent := []rules{w.rules}
	for _, former := range w.formerRules {
		if w.elapsed < former.until+rulesLinger {
			recent = append(recent, former.rules)
		}
	}
	return recent
}

// changeRules restarts the replicas one after the other under new rules.
func (w *world) changeRules(change func(*rules)) {
	w.noteReasons()
	w.rememberGrants()
	w.formerRules = append(w.formerRules, formerRules{w.rules, w.elapsed})
	change(&w.rules)
	w.note("the rules are now %+v", w.rules)
	for _, p := range w.github.pulls {
		p.changedSource = true
		p.hadReason = p.hadReason || !w.rules.allows(p.repo)
	}
	for _, l := range w.replicas {
		w.inFlight(w.between(0, 20*time.Second), func() { w.crash(l) })
	}
}

// laptop starts an operator's command, which follows its passes for a while and
// then exits.
func (w *world) laptop(r rules, command string, body func(context.Context, *life)) {
	l := w.newLife("laptop", r, true)
	w.note("%s runs %s under %+v", l.name, command, r)
	w.laptops = append(w.laptops, l)
	w.spawn(l, command, func(ctx context.Context) { body(ctx, l) })
	w.inFlight(w.between(2*time.Second, time.Minute), func() { l.exiting = true })
}

// command is `bot destroy` or `bot redeploy`. Unlike the real commands, it asks
// for passes under any settings, so that the manager's own guard is all there is.
func (w *world) command(r rules, p *pull, verb ledger.Verb) {
	command := &ledger.Command{ID: fmt.Sprint("operator-", w.github.id()), Actor: ledger.ActorOperator, Verb: verb}
	w.laptop(r, string(verb)+" "+p.key.String(), func(ctx context.Context, l *life) {
		if _, err := l.manager.Ledger.Get(ctx, p.key); err != nil {
			return
		}
		p.expect(*command)
		l.wake(p.key, ledger.Note{Command: command}, func() {
			// A push that the bot has yet to see counts as coming after the command.
			if verb == ledger.VerbDestroy && w.storage.record(p.key).Pull.Equal(p.Facts) {
				p.destroyedAt = p.Head
			}
		})
	})
}

// sweepByHand is `bot sweep`.
func (w *world) sweepByHand(r rules) {
	w.laptop(r, "sweep", func(ctx context.Context, l *life) {
		swept, _ := l.manager.Sweep(ctx, 0)
		for _, next := range swept.Due {
			l.schedule(next)
		}
	})
}

// loseLedger empties the ledger, as a new disk or collection would, between one
// run of the replicas and the next.
func (w *world) loseLedger() {
	if !w.idle() {
		return
	}
	w.note("the ledger is lost")
	for _, l := range w.replicas {
		w.crash(l)
	}
	w.forget()
	w.storage.documents = nil
}

// damageDocument spoils a document while the replicas run on. It needs allJSON.
func (w *world) damageDocument(id string) {
	documents := w.storage.documents
	i, found := w.storage.search(id)
	if !w.idle() || !found {
		return
	}
	damaged := &document{Document: documents[i].Document}
	damaged.Body = [][]byte{
		slices.Clip(damaged.Body[:len(damaged.Body)/2]), []byte(`{}`), []byte(`{"format":1,"value":[]}`),
	}[w.random.IntN(3)]
	damaged.Version = w.storage.nextVersion()
	w.note("%s is damaged: %.30s", damaged.ID, damaged.Body)
	if damaged.Group != sweepGroup {
		w.forget()
	}
	documents[i] = damaged
}

// forget tells the checks that the ledger no longer knows all that it did.
func (w *world) forget() {
	w.noteReasons()
	w.ledgerLost = true
	for _, p := range w.github.pulls {
		p.changedSource, p.traceless = true, p.traceless || len(p.comments) == 0
		p.links = nil
	}
	for _, s := range w.cloud.services {
		s.linkOf = nil
	}
	w.cloud.forgotten = slices.Clone(w.cloud.bindings)
}

// rememberGrants ends the excuse for a grant that the ledger forgot, once its
// preview has been adopted and has come to rest.
func (w *world) rememberGrants() {
	w.cloud.forgotten = slices.DeleteFunc(w.cloud.forgotten, func(b binding) bool {
		if b.kind == ledger.KindSecretReaders || !slices.Contains(w.rules.viewers(), b.member) {
			return false
		}
		live := w.cloud.service(b.on).live
		if live == nil || live.Marks.App != app {
			return false
		}
		service := ledger.Resource{Kind: ledger.KindService, Ref: live.Ref}
		return w.atRest(keyOf(live.Marks)) && w.storage.record(keyOf(live.Marks)).Resource(service) != nil
	})
}
