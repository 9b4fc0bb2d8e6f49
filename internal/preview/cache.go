package preview

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// A repository's pull requests share one build cache for each service. The
// repository's own record owns the caches, so a closed pull request owns nothing.

// cacheLife is how long a shared cache is kept after the last build.
const cacheLife = 14 * 24 * time.Hour

// useSharedCache names a service's shared cache in the ledger before a build
// writes to it, and returns the cache's image. A fork gets no cache.
func (p *pass) useSharedCache(ctx context.Context, service string) (image string, _ error) {
	if p.rec.Pull.Fork {
		return "", nil
	}
	key := ledger.Key{Repo: p.at.Repo}
	ref := p.buildEnv(p.rec.Pull).Image(p.owner(key).Mark(service))
	cache := ledger.Resource{Kind: ledger.KindImage, Ref: ref, Role: service, WrittenAt: p.Now()}
	note := ledger.Note{Installation: p.at.Installation, Found: []ledger.Resource{cache}}
	if err := p.Ledger.Wake(ctx, key, note); err != nil {
		return "", err
	}
	p.others = append(p.others, Next{Key: key, Due: p.Now()})
	return spec.ImagePath(ref), nil
}

// maintainCaches tracks the caches that builds have announced or the sweep has
// found, and removes those that are no longer of use.
func (p *pass) maintainCaches(ctx context.Context) error {
	for _, found := range p.rec.Inbox.Found {
		tracked := p.track(found)
		switch {
		case !found.WrittenAt.IsZero():
			tracked.Phase, tracked.WrittenAt = ledger.Planned, found.WrittenAt
		case tracked.WrittenAt.IsZero():
			tracked.Adopted, tracked.WrittenAt = true, p.Now()
		}
	}
	// Saving takes the entries out of the inbox, so that they do not outlast a removal.
	if len(p.rec.Inbox.Found) > 0 {
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if p.rec.Inbox.Unlisted || p.rec.Inbox.Has(ledger.VerbDestroy) {
		for i := range p.rec.Resources {
			if r := &p.rec.Resources[i]; r.Phase != ledger.Deleting {
				r.Phase, r.WrittenAt = ledger.Deleting, p.Now()
			}
		}
	}
	for _, command := range p.rec.Inbox.Commands {
		if command.Verb != ledger.VerbMergeGroup {
			p.rec.Controls.MarkDone(command)
		}
	}
	for _, r := range p.rec.Resources {
		if p.keepsCache(r) {
			p.deployAt(r.WrittenAt.Add(cacheLife))
		}
	}
	return p.prune(ctx, p.keepsCache)
}

func (p *pass) keepsCache(r ledger.Resource) bool {
	// A fork's build can give an image a cache's name, but no build reads it.
	madeByFork := slices.ContainsFunc(p.Policy.ForkBuildAccounts(), func(account string) bool {
		return strings.HasPrefix(r.Name, p.BuildEnvOf(account).Repository()+"/")
	})
	expired := r.Phase == ledger.Deleting || p.reached(r.WrittenAt.Add(cacheLife))
	return r.Kind == ledger.KindImage && !expired && !madeByFork
}
