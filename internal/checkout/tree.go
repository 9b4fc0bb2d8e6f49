package checkout

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/gitattributes"
)

// git's modes, as GitHub writes them.
const (
	modeFolder     = "040000"
	modeExecutable = "100755"
	modeSymlink    = "120000"
	modeSubmodule  = "160000"
)

const (
	// maxPathBytes is Linux's limit on a path and on a link's target.
	maxPathBytes = 4095
	// maxLinks is how many links one path may lead through.
	maxLinks = 16
)

// repository is the base repository or a submodule, at one commit.
type repository struct {
	Remote
	// root has the commit's id.
	root *node
	// depth is 0 for the base repository.
	depth int
	// modules holds .gitmodules by path, once it has been read.
	modules map[string]module
}

// node is a file, a link, a folder or a submodule.
type node struct {
	// path starts at the base repository's root.
	path, mode, id string
	size           int64
	parent         *node
	repo           *repository
	// children is nil until a folder is listed.
	children []*node
	// mounted is a submodule's root folder, once the submodule has been opened.
	mounted *node
}

func (n *node) isFile() bool { return strings.HasPrefix(n.mode, "100") }

// child returns an entry of a listed folder, or nil.
func (n *node) child(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return path.Base(c.path) == name }); i >= 0 {
		return n.children[i]
	}
	return nil
}

// file returns a regular file of a listed folder, or nil. git does not follow a
// link to one of its own files.
func (n *node) file(name string) *node {
	if found := n.child(name); found != nil && found.isFile() {
		return found
	}
	return nil
}

// from returns the path from a folder that holds the node.
func (n *node) from(folder *node) string {
	if n == folder {
		return "."
	}
	return strings.TrimPrefix(n.path, folder.path+"/")
}

// list fills in a folder's entries. With recursive, it also fills in the folders
// beneath, unless they are more than GitHub lists at once.
func (c *checkout) list(ctx context.Context, folder *node, recursive bool) error {
	if folder.children != nil {
		return nil
	}
	if err := c.limits.reads.spend(1); err != nil {
		return err
	}
	listing, err := folder.repo.Tree(ctx, folder.id, recursive)
	switch {
	case folder.repo.depth > 0 && isDenied(err):
		return missingCommit(folder.repo)
	case err != nil:
		return err
	case listing.Truncated && recursive:
		return c.list(ctx, folder, false)
	case listing.Truncated:
		return badSource("the folder %q has more entries than GitHub lists", folder.path)
	}
	if err := c.limits.entries.spend(int64(len(listing.Tree))); err != nil {
		return err
	}
	return fill(folder, listing.Tree, recursive)
}

// fill accepts an entry only if its name is ordinary and new, and its parent is
// a folder. So no path leaves the context, or leads through a link.
func fill(folder *node, entries []Entry, recursive bool) error {
	folder.children = []*node{}
	known := map[string]*node{"": folder}
	for _, entry := range entries {
		parentPath, name := path.Split(entry.Path)
		parent := known[strings.TrimSuffix(parentPath, "/")]
		full := strings.TrimPrefix(folder.path+"/", "./") + entry.Path
		placed := parent != nil && parent.children != nil && known[entry.Path] == nil
		validPath := isOrdinary(name) && !path.IsAbs(entry.Path) && len(full) <= maxPathBytes
		if !placed || !validPath {
			return badSource("the commit has the path %.200q, which git cannot check out", full)
		}
		added := &node{path: full, mode: entry.Mode, id: entry.SHA, size: entry.Size, parent: parent, repo: folder.repo}
		if recursive && added.mode == modeFolder {
			added.children = []*node{}
		}
		known[entry.Path] = added
		parent.children = append(parent.children, added)
	}
	return nil
}

func isOrdinary(name string) bool {
	reserved := slices.Contains([]string{"", ".", "..", ".git"}, strings.ToLower(name))
	return !reserved && !strings.ContainsRune(name, 0)
}

// lookup follows a path from a folder as a checkout's file system would, through
// links and into submodules. It returns nil if the path does not exist. A link
// that leads nowhere is an error.
func (c *checkout) lookup(ctx context.Context, from *node, name string) (*node, error) {
	links := 0
	return c.follow(ctx, from, name, &links)
}

func (c *checkout) follow(ctx context.Context, at *node, name string, links *int) (*node, error) {
	for step := range strings.SplitSeq(name, "/") {
		if at.mode != modeFolder {
			return nil, nil
		}
		var err error
		switch step {
		case "", ".":
		case "..":
			at = at.parent
		default:
			at, err = c.enter(ctx, at, step, links)
		}
		if at == nil || err != nil {
			return nil, err
		}
	}
	return at, nil
}

func (c *checkout) enter(ctx context.Context, folder *node, name string, links *int) (*node, error) {
	if err := c.list(ctx, folder, false); err != nil {
		return nil, err
	}
	switch found := folder.child(name); {
	case found == nil:
		return nil, nil
	case found.mode == modeSubmodule:
		return c.mount(ctx, found)
	case found.mode == modeSymlink:
		return c.followLink(ctx, found, links)
	default:
		return found, nil
	}
}

func (c *checkout) followLink(ctx context.Context, link *node, links *int) (*node, error) {
	if *links++; *links > maxLinks {
		return nil, badSource("the link %q is in a loop, or in a chain of over %d links", link.path, maxLinks)
	}
	target, err := c.readText(ctx, link)
	if err != nil {
		return nil, err
	}
	var found *node
	if !path.IsAbs(target) {
		found, err = c.follow(ctx, link.parent, target, links)
	}
	if found == nil && err == nil {
		return nil, badSource("the link %q points to %.200q, which is not in the repository", link.path, target)
	}
	return found, err
}

// readText returns a link's target, or one of git's own files.
func (c *checkout) readText(ctx context.Context, file *node) (string, error) {
	if err := c.limits.text.spend(file.size); err != nil {
		return "", badSource("%q cannot be read: %v", file.path, err)
	}
	if err := c.limits.reads.spend(1); err != nil {
		return "", err
	}
	body, err := file.repo.Blob(ctx, file.id)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text := make([]byte, file.size)
	if _, err := io.ReadFull(body, text); err != nil {
		return "", fmt.Errorf("download %q: %w", file.path, err)
	}
	return string(text), nil
}

// attributeStacks holds, for each folder, the .gitattributes that apply in it.
type attributeStacks map[*node]*gitattributes.Stack

// stackIn reads the .gitattributes of a folder and of those above it. A
// repository's attributes do not reach into its submodules.
func (c *checkout) stackIn(ctx context.Context, folder *node, known attributeStacks) (*gitattributes.Stack, error) {
	stack, found := known[folder]
	if found {
		return stack, nil
	}
	if folder != folder.repo.root {
		var err error
		if stack, err = c.stackIn(ctx, folder.parent, known); err != nil {
			return nil, err
		}
	}
	if file := folder.file(".gitattributes"); file != nil {
		text, err := c.readText(ctx, file)
		if err != nil {
			return nil, err
		}
		stack = stack.With(folder.from(folder.repo.root), text)
	}
	known[folder] = stack
	return stack, nil
}
