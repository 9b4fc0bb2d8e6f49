package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/access"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/settings"
)

// rule is what this check needs of a rule that package config has accepted.
type rule struct {
	Repositories   patterns `yaml:"repositories"`
	Secrets        patterns `yaml:"secrets"`
	Accounts       patterns `yaml:"service_accounts"`
	RuntimeAccount string   `yaml:"runtime_account"`

	// name and edit say which rule it is, and how to fix it.
	name, edit string
}

// patterns is a list, or one item by itself.
type patterns []string

func (p *patterns) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*p = patterns{node.Value}
		return nil
	}
	return node.Decode((*[]string)(p))
}

func checkPolicy(ctx context.Context, w *World, s *sheet) error {
	if w.Bot.Policy == "" {
		s.ok("There is no policy, so the default bounds apply.")
		return nil
	}
	if w.Options.Policy == nil {
		return skip("BOT_POLICY cannot be used.")
	}
	var policy struct{ Rules []rule }
	data, err := settings.ReadConfig(w.Bot.Policy)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(data, &policy); err != nil {
		return err
	}
	unmatched := slices.Clone(w.repos)
	for i, r := range policy.Rules {
		r.name, r.edit = fmt.Sprintf("Rule %d", i+1), fmt.Sprintf("Edit rule %d of %s.", i+1, w.Bot.Policy)
		before := len(unmatched)
		unmatched = slices.DeleteFunc(unmatched, func(repo repository) bool { return r.matches(repo.name) })
		if w.checkOwners(s, r) && len(w.repos) > 0 && len(unmatched) == before {
			s.add(Note, r.edit, "%s applies to no repository that has the App: none matches it, or an earlier rule comes first.", r.name)
		}
		w.checkReach(s, r)
		w.checkRuntimeAccount(ctx, s, r)
	}
	s.okIfClean("%s has %s.", w.Bot.Policy, plural(len(policy.Rules), "rule"))
	return nil
}

func (r rule) matches(repo string) bool {
	return slices.ContainsFunc(r.Repositories, func(pattern string) bool {
		return strings.Trim(pattern, "*") == "" || doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(repo))
	})
}

// checkOwners reports whether every pattern can match an allowed owner.
func (w *World) checkOwners(s *sheet, r rule) bool {
	all := true
	for _, pattern := range r.Repositories {
		if owner, _, _ := strings.Cut(pattern, "/"); !strings.ContainsAny(owner, "*?[{") && !preview.Owners(w.Bot.Owners).Allow(owner) {
			all = false
			s.fault(r.edit, "%s names %s, whose owner is not in BOT_OWNERS.", r.name, pattern)
		}
	}
	return all
}

// checkReach finds patterns that hand a pull request what is the bot's own. A
// bare name is one in the previews' project.
func (w *World) checkReach(s *sheet, r rule) {
	id := func(project string) string {
		if project == "" || project == w.Options.Place.Number {
			return w.Bot.Project
		}
		return project
	}
	secret := w.appSecret()
	for _, pattern := range r.Secrets {
		name := cmp.Or(segment(pattern, "secrets"), pattern)
		if secret != "" && id(segment(pattern, "projects")) == id(segment(secret, "projects")) && doublestar.MatchUnvalidated(name, segment(secret, "secrets")) {
			s.fault(r.edit, "%s allows the secrets %s, which include the App's credentials.", r.name, pattern)
		}
	}
	for _, pattern := range append(slices.Clone(r.Accounts), r.RuntimeAccount) {
		pattern = plainAccount(pattern)
		if !strings.Contains(pattern, "@") {
			pattern += "@" + w.Bot.Project + ".iam.gserviceaccount.com"
		}
		for _, own := range []string{w.Impersonate, w.Bot.QueueServiceAccount} {
			if doublestar.MatchUnvalidated(pattern, own) {
				s.fault(r.edit, "%s lets a preview run as %s, which is the bot's own.", r.name, own)
			}
		}
	}
}

func (w *World) checkRuntimeAccount(ctx context.Context, s *sheet, r rule) {
	email := plainAccount(r.RuntimeAccount)
	if email == "" {
		return
	}
	if email == w.Bot.ForkServiceAccount {
		s.fault(r.edit, "%s runs previews as BOT_FORK_SERVICE_ACCOUNT, so a fork could read their secrets.", r.name)
	}
	if project := accountProject(email); project != "" && project != w.Bot.Project {
		s.add(Note, r.edit, "%s runs previews as an account of %s, and not of %s. That takes an organisation policy that allows it.", r.name, project, w.Bot.Project)
	}
	if w.actor == nil {
		s.add(Skipped, "", "%s is untested, as it takes Google credentials.", email)
		return
	}
	var needs []need
	for _, row := range access.For(access.Always) {
		if row.Scope == access.RuntimeAccount {
			needs = append(needs, need{Need: row, at: accountPlace(email, w.Bot.Project)})
		}
	}
	w.checkPlace(ctx, s, needs)
}

func plainAccount(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.ToLower(text), "serviceaccount:"))
}
