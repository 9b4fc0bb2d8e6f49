package github

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/preview"
)

// maxPullFiles is where GitHub ends its list of a pull request's files.
const maxPullFiles = 3000

// ChangedFiles returns every path that a pull request touches, a renamed file
// under both names.
func (c *Client) ChangedFiles(ctx context.Context, at preview.Target) (paths []string, complete bool, _ error) {
	pull, err := fetch[struct {
		ChangedFiles int `json:"changed_files"`
	}](ctx, c, inRepo(at, http.MethodGet, "/pulls/%d", at.Number))
	if err != nil || pull.ChangedFiles >= maxPullFiles {
		return nil, false, err
	}
	type file struct {
		Name     string `json:"filename"`
		Previous string `json:"previous_filename"`
	}
	listed := 0
	err = eachPage(ctx, c, inRepo(at, http.MethodGet, "/pulls/%d/files", at.Number), func(page []file) {
		listed += len(page)
		for _, f := range page {
			if paths = append(paths, f.Name); f.Previous != "" {
				paths = append(paths, f.Previous)
			}
		}
	})
	if err != nil {
		return nil, false, err
	}
	return paths, listed < maxPullFiles && listed >= pull.ChangedFiles, nil
}

// tree is one folder's entries, in git's order.
type tree []treeEntry

type treeEntry struct{ Path, Mode, Type, SHA string }

func (t tree) entry(name string) treeEntry {
	if i := slices.IndexFunc(t, func(e treeEntry) bool { return e.Path == name }); i >= 0 {
		return t[i]
	}
	return treeEntry{}
}

// fingerprint hashes the entries, since the id that GitHub gives for a commit's
// root is the commit's own.
func (t tree) fingerprint() string {
	sum := sha256.New()
	for _, e := range t {
		_, _ = fmt.Fprintf(sum, "%s %s %s\x00", e.Mode, e.SHA, e.Path)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// BuildContext looks at a build's context.
func (c *Client) BuildContext(ctx context.Context, at preview.Target, request preview.SourceRequest) (preview.BuildContext, error) {
	commit, build := request.Commit, request.Build
	root, err := c.tree(ctx, at, commit)
	if err != nil {
		return preview.BuildContext{}, err
	}
	folder, found, err := c.descend(ctx, at, root, build.Context)
	if err != nil {
		return preview.BuildContext{}, err
	}
	if !found {
		return preview.BuildContext{}, badSource("the build's context %q is not a folder in this commit (a link or a submodule does not count)", build.Context)
	}
	dockerfile := cmp.Or(build.Dockerfile, "Dockerfile")
	holder, _, err := c.descend(ctx, at, folder, path.Dir(dockerfile))
	if err != nil {
		return preview.BuildContext{}, err
	}
	if holder.entry(path.Base(dockerfile)).Type != "blob" {
		if build.Dockerfile != "" {
			return preview.BuildContext{}, badSource("the Dockerfile %q is not a file in this commit", path.Join(build.Context, dockerfile))
		}
		dockerfile = ""
	}
	return preview.BuildContext{Fingerprint: folder.fingerprint(), Dockerfile: dockerfile}, nil
}

// descend follows a clean path by ids, so that no author's text is in a request.
func (c *Client) descend(ctx context.Context, at preview.Target, from tree, folder string) (_ tree, found bool, err error) {
	if folder == "." {
		return from, true, nil
	}
	for name := range strings.SplitSeq(folder, "/") {
		next := from.entry(name)
		if next.Type != "tree" {
			return nil, false, nil
		}
		if from, err = c.tree(ctx, at, next.SHA); err != nil {
			return nil, false, err
		}
	}
	return from, true, nil
}

func (c *Client) tree(ctx context.Context, at preview.Target, id string) (tree, error) {
	reply, err := fetch[struct {
		Tree      tree
		Truncated bool
	}](ctx, c, inRepo(at, http.MethodGet, "/git/trees/%s", url.PathEscape(id)))
	switch {
	case err != nil:
		return nil, lagging(err)
	case reply.Tree == nil:
		return nil, fmt.Errorf("GitHub's reply for %s is not a tree", id)
	case reply.Truncated:
		return nil, badSource("a folder on the way to the build's Dockerfile has more entries than GitHub lists")
	}
	return reply.Tree, nil
}

// lagging is for a read of a commit that GitHub itself has named. If that is
// not found, it has yet to reach every part of GitHub.
func lagging(err error) error {
	if fault.Is(err, fault.NotFound) {
		fault.Of(err).Kind = fault.Transient
	}
	return err
}

func badSource(format string, args ...any) error {
	return &fault.Error{Kind: fault.Refused, Cause: fault.BadSource, Message: fmt.Sprintf(format, args...)}
}
