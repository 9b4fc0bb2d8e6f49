package preview

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// A 404 for the config can also be a token or a commit that GitHub does not know
	// everywhere yet. So the config counts as missing only on a second look. The
	// wait is longer when a preview would be removed for it, and far longer when
	// GitHub also denies a config that it is known to have.
	secondLook       = 2 * time.Second
	secondLookToDrop = 10 * time.Second
	lastLookToDrop   = time.Hour
	// A config that counts as missing is looked for again after these times.
	thirdLook  = time.Minute
	fourthLook = 15 * time.Minute

	// lastingRefusals is how many tries outlast the refusals of a new token.
	lastingRefusals = 4
)

type configKey struct {
	repo   int64
	commit string
}

// configFile is a commit's config. Without a path there is none; with a path
// but no file, it did not parse.
type configFile struct {
	path     string
	file     *config.File
	problems []string
	// refused means that the problem is GitHub's refusal, which can be lifted.
	refused bool
}

// readConfig returns the config at the head or, for a fork, on the default
// branch, where the fork's author cannot change it.
func (p *pass) readConfig(ctx context.Context, pull ledger.Pull) (configFile, error) {
	key := configKey{repo: p.at.Repo, commit: pull.Head}
	if pull.Fork {
		key.commit = ""
	}
	seen := &p.rec.Config
	knownMissing := seen.Missing && seen.Commit == key.commit
	if knownMissing && !p.reached(seen.LookAgain) && len(p.rec.Inbox.Commands) == 0 {
		p.deployAt(seen.LookAgain)
		return configFile{}, nil
	}
	found, cached := p.configs.Get(key)
	if !cached {
		var err error
		if found, err = p.fetchConfig(ctx, key.commit); err != nil {
			return found, err
		}
		if found.path != "" && key.commit != "" && !found.refused {
			p.configs.Add(key, found)
		}
	}
	exists := found.path != ""
	if seen.Commit == pull.Head && seen.Found && !exists && !pull.Fork {
		return found, errors.New("GitHub cannot find a config that this commit is known to have")
	}
	if seen.Commit != pull.Head || seen.Found != exists {
		lastFound := seen.LastFound
		if seen.Found {
			lastFound = seen.Commit
		}
		*seen = ledger.ConfigLookup{Commit: pull.Head, Found: exists, Since: p.Now(), LastFound: lastFound}
	}
	if exists {
		return found, nil
	}
	return found, p.confirmMissing(ctx, pull)
}

// confirmMissing returns nil once a config that was not found counts as missing.
func (p *pass) confirmMissing(ctx context.Context, pull ledger.Pull) error {
	seen := &p.rec.Config
	// A teardown that has begun needs no further evidence.
	wouldRemove := p.rec.Owns() && !p.rec.Verdict.Reason.Removes()
	wait := secondLook
	if wouldRemove {
		wait = secondLookToDrop
	}
	waited := p.Now().Sub(seen.Since)
	if waited < wait {
		p.deployAt(seen.Since.Add(wait))
		return errUndecided
	}
	if wouldRemove && waited < lastLookToDrop {
		if missing, err := p.provesMissing(ctx, pull); err != nil || !missing {
			p.deployIn(schedule.PollInterval(waited, schedule.MaxBackoff))
			return cmp.Or(err, errUndecided)
		}
	}
	switch seen.LookAgain = (time.Time{}); {
	case waited < thirdLook:
		seen.LookAgain = seen.Since.Add(thirdLook)
	case waited < fourthLook:
		seen.LookAgain = seen.Since.Add(fourthLook)
	}
	p.deployAt(seen.LookAgain)
	if pull.Fork || seen.Missing && seen.Expected {
		return nil
	}
	usual, err := p.fetchConfig(ctx, "")
	seen.Missing, seen.Expected = err == nil, usual.path != ""
	return err
}

// provesMissing tells a deleted config from a GitHub that answers every read with
// 404. It reads a commit that had a config, and then the missing config again.
func (p *pass) provesMissing(ctx context.Context, pull ledger.Pull) (bool, error) {
	// After a lost ledger, Approved is the commit that the services are stamped with.
	control, commit := cmp.Or(p.rec.Config.LastFound, p.rec.Controls.Approved), pull.Head
	if pull.Fork {
		control, commit = pull.Head, ""
	}
	if control == commit {
		return false, nil
	}
	if found, err := p.fetchConfig(ctx, control); err != nil || found.path == "" {
		return false, fault.Ignore(err, fault.Transient)
	}
	found, err := p.fetchConfig(ctx, commit)
	return found.path == "", err
}

func (p *pass) fetchConfig(ctx context.Context, commit string) (configFile, error) {
	for _, path := range []string{".github/preview.yaml", ".github/preview.yml"} {
		data, err := p.GitHub.File(ctx, p.at, path, commit, config.MaxBytes)
		switch {
		case err == nil:
			file, err := p.Parser.Parse(path, data)
			if err != nil {
				return configFile{path: path, problems: problems(err)}, nil
			}
			return configFile{path: path, file: file}, nil
		case fault.Of(err).Cause == fault.InvalidSpec:
			problem := config.Problem{File: path, Line: 1, Column: 1, Cause: fault.Of(err).Message}
			return configFile{path: path, problems: []string{problem.String()}}, nil
		case fault.Is(err, fault.Refused) && p.rec.Delay.Count >= lastingRefusals:
			p.deployIn(schedule.MaxBackoff)
			return configFile{path: path, refused: true, problems: []string{report.Excerpt(err.Error())}}, nil
		case !fault.Is(err, fault.NotFound):
			return configFile{}, err
		}
	}
	return configFile{}, nil
}

// render applies a goal's config to the pull request, under the names that its
// services have or would get.
func (p *pass) render(rec *ledger.Record, goal *goal) (config.Plan, []string) {
	pull := rec.Pull
	target := config.Target{
		Project: p.Place.Project, ProjectNumber: p.Place.Number, Region: p.Place.Region,
		Rule: goal.rule, Account: p.account(rec, goal), Private: pull.Private, Fork: pull.Fork,
		SHA: pull.Head, Repo: pull.Repository, Branch: pull.Branch, ID: p.owner(rec.Key).ID(), Number: rec.Key.Number, Only: goal.only, Gateway: p.gatewayOrigin(rec),
		URLs: make(map[string]string, len(goal.file.Services)),
	}
	for _, service := range goal.file.Services {
		target.URLs[service.Name] = p.url(rec, service.Name, p.currentName(rec, service.Name).Name)
	}
	plan, err := goal.file.Render(target)
	for i := range plan.Services {
		planned := &plan.Services[i]
		if planned.Build != nil {
			planned.Spec.Image = spec.ImagePath(p.imageResource(rec, planned.Name).Ref)
		}
		// A caller's token names the link that it was given, and Cloud Run accepts
		// a custom domain only when told to.
		if p.URLTemplate != "" && planned.Spec.Access != spec.AccessPublic && len(callers(plan, planned.Name)) > 0 {
			planned.Spec.Audiences = []string{target.URLs[planned.Name]}
		}
	}
	if len(plan.Routes) > 0 {
		plan.Services = append(plan.Services, p.planGateway(rec, plan))
	}
	return plan, problems(err)
}

// account returns what a service runs as unless it names an account.
func (p *pass) account(rec *ledger.Record, goal *goal) string {
	switch {
	case rec.Pull.Fork:
		return p.ForkAccount
	case goal.file.PerPreviewIdentity:
		return p.ownAccount(rec, "").Name
	case goal.rule.RuntimeAccount != "":
		return goal.rule.RuntimeAccount
	default:
		return p.RuntimeAccount
	}
}

// options returns what the record keeps of a config. One that is missing or
// bad leaves those of the running preview.
func options(last ledger.Options, found configFile, goal *goal) ledger.Options {
	if found.file != nil && len(found.problems) == 0 {
		return ledger.Options{Path: found.path, Primary: goal.plan.Primary, TTL: goal.plan.TTL, NoWait: !found.file.Wait, Logs: goal.plan.Logs}
	}
	last.Path = found.path
	if last.TTL == 0 {
		last.TTL = min(config.DefaultTTL, goal.rule.MaxTTL)
	}
	return last
}

func problems(err error) []string {
	if err == nil {
		return nil
	}
	found, ok := errors.AsType[config.Problems](err)
	if !ok {
		return []string{report.Excerpt(err.Error())}
	}
	lines := make([]string, len(found))
	for i, problem := range found {
		lines[i] = report.Excerpt(problem.String())
	}
	return lines
}
