package checkout

import (
	"context"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/gcfg/v2"
)

// maxDepth is how deep submodules may be nested.
const maxDepth = 5

var (
	// scpStyle matches [USER@]HOST:PATH.
	scpStyle = regexp.MustCompile(`^(?:[^@/]+@)?([^:/]+):(.*)$`)
	fullName = regexp.MustCompile(`^[\w-][\w.-]*/\.*[\w-][\w.-]*$`)
)

// module is one section of .gitmodules.
type module struct{ path, url, update string }

// readConfig gives visit each setting of a file in git's config format, with
// the section and the key in lower case.
func (c *checkout) readConfig(ctx context.Context, file *node, visit func(section, name, key, value string)) error {
	if file == nil {
		return nil
	}
	text, err := c.readText(ctx, file)
	if err != nil {
		return err
	}
	reader := strings.NewReader(strings.TrimPrefix(text, "\uFEFF"))
	err = gcfg.ReadWithCallback(reader, func(section, name, key, value string, _ bool) error {
		visit(strings.ToLower(section), name, strings.ToLower(key), value)
		return nil
	})
	if err != nil {
		// The parser's message could quote a password in a URL.
		return badSource("%q is not in git's config format: check it with git config --list --file", file.path)
	}
	return nil
}

// moduleOf returns what .gitmodules says about a submodule.
func (c *checkout) moduleOf(ctx context.Context, link *node) (module, error) {
	repo := link.repo
	if repo.modules == nil {
		byName := map[string]module{}
		repo.modules = map[string]module{}
		err := c.readConfig(ctx, repo.root.file(".gitmodules"), func(section, name, key, value string) {
			if section != "submodule" {
				return
			}
			m := byName[name]
			switch key {
			case "path":
				m.path = path.Clean(value)
			case "url":
				m.url = value
			case "update":
				m.update = value
			}
			byName[name], repo.modules[m.path] = m, m
		})
		if err != nil {
			return module{}, err
		}
	}
	found := repo.modules[link.from(repo.root)]
	if found.url == "" {
		return module{}, badSource("the submodule %q has no URL in .gitmodules: add one, or remove the submodule",
			link.path)
	}
	return found, nil
}

// mount opens a submodule, if the policy allows that, and returns its root folder.
func (c *checkout) mount(ctx context.Context, link *node) (*node, error) {
	if link.mounted != nil {
		return link.mounted, nil
	}
	if link.repo.depth >= maxDepth {
		return nil, badSource("the submodule %q is nested over %d deep", link.path, maxDepth)
	}
	if err := c.limits.submodules.spend(1); err != nil {
		return nil, err
	}
	declared, err := c.moduleOf(ctx, link)
	if err != nil {
		return nil, err
	}
	name, ok := repositoryAt(declared.url, link.repo.URL())
	if !ok {
		return nil, badSource("the submodule %q is not a repository on %s, and no other server is contacted",
			link.path, link.repo.URL().Host)
	}
	if err := c.checkPolicy(link, name); err != nil {
		return nil, err
	}
	remote, err := link.repo.Submodule(ctx, name)
	if isDenied(err) {
		return nil, badSource("the submodule %q is in %s, which does not exist or which the App cannot read: "+
			"a private repository must be in the same installation of the App", link.path, name)
	}
	if err != nil {
		return nil, err
	}
	// A former name leads to the repository under its present one.
	if err := c.checkPolicy(link, nameOf(remote)); err != nil {
		return nil, err
	}
	repo := &repository{Remote: remote, depth: link.repo.depth + 1}
	repo.root = &node{path: link.path, mode: modeFolder, id: link.id, parent: link.parent, repo: repo}
	link.mounted = repo.root
	return repo.root, nil
}

func (c *checkout) checkPolicy(link *node, name string) error {
	matches := func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, strings.ToLower(name)) }
	switch {
	case strings.EqualFold(name, nameOf(c.base)):
		return nil
	case c.request.Fork:
		return badSource("the submodule %q is in %s, and a pull request from a fork gets no other repository",
			link.path, name)
	case !slices.ContainsFunc(c.request.Submodules, matches):
		return badSource("the submodule %q is in %s, which the operator must first add to `submodules` in the policy",
			link.path, name)
	default:
		return nil
	}
}

func missingCommit(repo *repository) error {
	return badSource("the submodule %q is at commit %.12s, which %s does not have: push that commit",
		repo.root.path, repo.root.id, nameOf(repo))
}

func nameOf(remote Remote) string { return strings.TrimPrefix(remote.URL().Path, "/") }

// repositoryAt returns the OWNER/NAME in a git URL, if the URL is on the same
// GitHub as the repository that holds it. The URL itself is never contacted.
func repositoryAt(address string, holder url.URL) (name string, ok bool) {
	host := holder.Hostname()
	switch scp := scpStyle.FindStringSubmatch(address); {
	case strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../"):
		name = path.Join(strings.TrimPrefix(holder.Path, "/"), address)
	case strings.Contains(address, "://"):
		parsed, err := url.Parse(address)
		if err != nil || !slices.Contains([]string{"https", "http", "ssh", "git+ssh", "git"}, parsed.Scheme) {
			return "", false
		}
		host, name = parsed.Hostname(), parsed.Path
	case scp != nil:
		host, name = scp[1], scp[2]
	}
	own := holder.Hostname()
	sameHost := slices.Contains([]string{own, "www." + own, "ssh." + own}, strings.ToLower(host))
	name = strings.TrimSuffix(strings.Trim(name, "/"), ".git")
	return name, sameHost && fullName.MatchString(name)
}
