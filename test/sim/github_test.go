package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/report"
)

// pullLag is how long a stale read of a pull request can be behind.
const pullLag = 2 * time.Minute

const installation = 7

type repository struct {
	preview.Repository
	// removed means that the App is no longer installed on it.
	removed bool
}

type pull struct {
	ledger.Pull
	key  ledger.Key
	repo *repository
	// Until changed+pullLag, a read may get before, which is nil for a new one.
	before  *ledger.Pull
	changed time.Duration
	// cursed means that every read of it fails.
	cursed bool

	comments    []*comment
	checks      []preview.CheckRun
	deployments []*deployment
	reacted     []int64
	expectation
}

type comment struct {
	report.Posted
	created time.Duration
}

// github is preview.GitHub.
type github struct {
	*world
	repositories []*repository
	pulls        []*pull
	commits      map[string]*commit
	ids          int64
}

func (g *github) pull(key ledger.Key) *pull {
	return g.pulls[slices.IndexFunc(g.pulls, func(p *pull) bool { return p.key == key })]
}

func (g *github) id() int64 {
	g.ids++
	return g.ids
}

// onPull is a call that needs access to a pull request.
func onPull[T any](g *github, at site, name string, target preview.Target, effect func(p *pull, stale bool) (T, error)) (T, error) {
	return call(g.world, at, name, func(stale bool) (result T, _ error) {
		switch p := g.pull(target.Key); {
		case p.cursed:
			return result, errTimeout
		case p.repo.removed:
			return result, notFound()
		default:
			return effect(p, stale)
		}
	})
}

func (g *github) change(name string, target preview.Target, effect func(p *pull) error) error {
	_, err := onPull(g, g.writing(), name, target, func(p *pull, _ bool) (struct{}, error) { return struct{}{}, effect(p) })
	return err
}

func (g *github) read(p *pull, stale bool) *ledger.Pull {
	if stale && g.elapsed < p.changed+pullLag {
		// Of two heads from one second, nothing but a webhook tells which is newer.
		p.mayRemove = p.mayRemove || p.before != nil && p.before.UpdatedAt.Equal(p.UpdatedAt)
		p.readStale = true
		return p.before
	}
	return &p.Pull
}

func (g *github) Pull(_ context.Context, at preview.Target) (ledger.Pull, error) {
	return onPull(g, atRead, "get pull", at, func(p *pull, stale bool) (ledger.Pull, error) {
		read := g.read(p, stale)
		if read == nil {
			return ledger.Pull{}, notFound()
		}
		result := *read
		if g.bug == closesOnStaleRead && stale {
			result.Open, result.UpdatedAt = false, g.now().Add(time.Second)
		}
		return result, nil
	})
}

func (g *github) File(_ context.Context, at preview.Target, path, sha string, _ int) ([]byte, error) {
	return onPull(g, atRead, "get file", at, func(_ *pull, stale bool) ([]byte, error) {
		config := withSecret
		if sha != "" {
			c := g.commits[sha]
			if stale && g.elapsed < c.made+time.Second {
				return nil, notFound()
			}
			config = c.config
		}
		if config == noConfig || !strings.HasSuffix(path, ".yaml") {
			return nil, notFound()
		}
		return []byte(config.text()), nil
	})
}

func (g *github) Locate(_ context.Context, repo int64) (preview.Installation, error) {
	return call(g.world, atRead, "locate", func(bool) (preview.Installation, error) {
		if g.repositories[repo-1].removed {
			return preview.Installation{}, notFound()
		}
		return preview.Installation{ID: installation, Account: "acme"}, nil
	})
}

// A stale listing is a short one.

func (g *github) Installations(context.Context) ([]preview.Installation, error) {
	return call(g.world, atRead, "list installations", func(stale bool) ([]preview.Installation, error) {
		if stale {
			return nil, nil
		}
		return []preview.Installation{{ID: installation, Account: "acme"}}, nil
	})
}

func (g *github) Repositories(context.Context, int64) ([]preview.Repository, error) {
	return call(g.world, atRead, "list repositories", func(stale bool) (all []preview.Repository, _ error) {
		for _, repo := range g.repositories {
			if !repo.removed && !stale {
				all = append(all, repo.Repository)
			}
		}
		return all, nil
	})
}

func (g *github) OpenPulls(_ context.Context, repo preview.Target) ([]ledger.Pull, error) {
	return call(g.world, atRead, "list pulls", func(stale bool) (all []ledger.Pull, _ error) {
		if g.repositories[repo.Repo-1].removed {
			return nil, notFound()
		}
		for _, p := range g.pulls {
			if p.key.Repo == repo.Repo && p.Open && !stale {
				all = append(all, p.Pull)
			}
		}
		return all, nil
	})
}

// RecentComments finds none: the model keeps only the bot's comments.
func (*github) RecentComments(context.Context, preview.Target, time.Time) ([]preview.RecentComment, error) {
	return nil, nil
}

// QueuedCommits finds none: the model has no merge queue.
func (*github) QueuedCommits(context.Context, preview.Target) ([]string, error) { return nil, nil }

func (g *github) OwnComments(_ context.Context, at preview.Target) ([]report.Posted, error) {
	return onPull(g, atRead, "list comments", at, func(p *pull, stale bool) (all []report.Posted, _ error) {
		for _, c := range p.comments {
			if (!stale || g.elapsed >= c.created+readLag) && g.bug != hidesComments {
				all = append(all, c.Posted)
			}
		}
		return all, nil
	})
}

func (g *github) CreateComment(_ context.Context, at preview.Target, body string) (int64, error) {
	marker := g.checkComment(g.pull(at.Key), body)
	return onPull(g, g.writing(), "create comment "+marker, at, func(p *pull, _ bool) (int64, error) {
		p.comments = append(p.comments, &comment{Posted: report.Posted{ID: g.id(), Body: body}, created: g.elapsed})
		return g.ids, nil
	})
}

func (g *github) EditComment(_ context.Context, at preview.Target, id int64, body string) error {
	return g.change("edit comment "+g.checkComment(g.pull(at.Key), body), at, func(p *pull) error {
		i := slices.IndexFunc(p.comments, func(c *comment) bool { return c.ID == id })
		if i < 0 {
			return notFound()
		}
		p.comments[i].Body = body
		return nil
	})
}

func (g *github) DeleteComment(_ context.Context, at preview.Target, id int64) error {
	return g.change("delete comment", at, func(p *pull) error {
		p.comments = slices.DeleteFunc(p.comments, func(c *comment) bool { return c.ID == id })
		return nil
	})
}
