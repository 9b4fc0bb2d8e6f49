package sim

import (
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

// served is long enough for a first commit to serve.
const served = 40 * time.Second

// changesOfAccess has two stories for each change of a service's access. The new revision starts in
// one story, and fails in the other.
func changesOfAccess() (all []story) {
	names := map[configKind]string{public: "public", private: "private", behindIAP: "iap", reviewers: "reviewers"}
	kinds := []configKind{public, private, behindIAP, reviewers}
	for _, from := range kinds {
		for _, to := range kinds {
			if from == to {
				continue
			}
			starts := story{
				name: names[from] + " to " + names[to], first: commit{config: from}, faultsFrom: served,
				steps: []storyStep{pushStep(served, commit{config: to})},
			}
			fails := starts
			fails.name += " that fails"
			fails.steps = []storyStep{pushStep(served, commit{config: to, breaks: atStart})}
			all = append(all, starts, fails)
		}
	}
	return all
}

// guardStories cover open paths, the guard's image, routes between guards, and the separate gateway.
func guardStories() []story {
	push := func(config configKind, breaks failureStage) storyStep {
		return pushStep(served, commit{config: config, breaks: breaks})
	}
	refuseUpdates := storyStep{served, func(_ *github, p *pull) { p.updatesRefused = true }}
	loseLedger := storyStep{time.Minute, func(g *github, _ *pull) { g.loseLedger() }}
	deleteAll := storyStep{time.Second, func(g *github, p *pull) {
		for _, s := range g.resourcesOf(p).services {
			g.cloud.remove(s)
		}
	}}
	upgrade := ruling(served, rules{release: 1})
	tell := func(name string, first configKind, steps ...storyStep) story {
		return story{name: name, first: commit{config: first}, steps: steps, faultsFrom: steps[0].after}
	}
	return []story{
		{name: "guard", first: commit{config: reviewers}, steps: []storyStep{closeStep(served)}},
		tell("two guards fail after public", public, push(reviewers, atStart), push(reviewers, atStart)),
		tell("guard cannot be removed", reviewers, refuseUpdates, push(private, nowhere)),
		tell("open paths added and removed", reviewers, push(opensMore, nowhere), push(opensHook, nowhere)),
		tell("open path added by a revision that fails", reviewers, push(opensHook, atStart)),
		tell("open path removed by a revision that fails", opensHook, push(reviewers, atStart)),
		tell("policy withdraws an open path", opensMore, ruling(served, rules{onlyHooks: true})),
		tell("policy forbids public and so open paths", opensHook, ruling(served, rules{noPublic: true})),
		tell("policy keeps an open path", opensHook, ruling(served, rules{noPublic: true, onlyHooks: true})),
		tell("new guard image", reviewers, upgrade).ending(runsGuard("bot0")),
		tell("new guard image and a lost ledger", reviewers, upgrade, loseLedger).ending(keepsGuardUnlessDeleted),
		tell("new guard image and a push", reviewers, upgrade, push(reviewers, nowhere)).ending(runsGuard("bot1")),
		{name: "two guarded services", first: commit{config: twoGuarded}, steps: []storyStep{push(reviewers, nowhere)}},
		tell("second guarded service added", reviewers, push(twoGuarded, nowhere)),
		tell("separate gateway is kept", crowded, pushStep(3*time.Minute, commit{config: reviewers})).ending(keepsGateway),
		tell("open path before the gateway exists", crowded, pushStep(2*time.Second, commit{config: opensHook})),
		tell("open path once the gateway is gone", crowded, pushStep(3*time.Minute, commit{config: opensHook}), deleteAll),
		tell("room for the guard as the gateway starts", crowded, pushStep(30*time.Second, commit{config: reviewers})),
		{
			name: "no room and no gateway", first: commit{config: reviewers}, faultsFrom: served,
			setUp: func(w *world) { w.rules.noSeparate = true }, steps: []storyStep{push(crowded, nowhere)},
		},
		tell("guard gives way to a gateway", reviewers, push(crowded, nowhere)),
	}
}

func (s story) ending(check func(*world, *pull)) story {
	s.check = check
	return s
}

func runsGuard(digest string) func(*world, *pull) {
	return func(w *world, p *pull) {
		for _, s := range w.resourcesOf(p).services {
			if image := s.serving.Spec.Guard.Image; digestCommit(image) != digest {
				w.violate(8, "%s runs the guard %s, and not %s", s.name, image, digest)
			}
		}
	}
}

// keepsGuardUnlessDeleted allows the new guard if a service was deleted. After a lost ledger,
// only the service tells which guard it had.
func keepsGuardUnlessDeleted(w *world, p *pull) {
	if w.reached[deleteByHand] == 0 {
		runsGuard("bot0")(w, p)
	}
}

func keepsGateway(w *world, p *pull) {
	isGateway := func(s *service) bool { return s.live.Marks.Service == spec.GatewayRole }
	if !slices.ContainsFunc(w.resourcesOf(p).services, isGateway) {
		w.violate(13, "%v has lost its separate gateway, and so its link", p.key)
	}
}
