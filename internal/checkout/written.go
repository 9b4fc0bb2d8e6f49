package checkout

import (
	"context"
	"path"
	"slices"

	"github.com/previewbot/previewbot/internal/static"
)

// This file chooses the source of the builds whose Dockerfile the bot writes.

// writtenName stands in a record for the path of such a Dockerfile.
const writtenName = "Dockerfile"

// chooseSite takes the context for a site with a command, and otherwise only the files that are served.
func (c *checkout) chooseSite(ctx context.Context) (*selection, error) {
	build := c.request.Build
	name, what, isPlain := build.Context, "the site's context", build.Static.Command == ""
	if isPlain {
		name, what = path.Join(name, build.Static.Output), "the site's folder"
	}
	chosen, err := c.chooseFolder(ctx, name, what)
	if err != nil {
		return nil, err
	}
	if isPlain {
		isHidden := func(file *node) bool { return !static.IsServed(file.from(chosen.context)) }
		chosen.files = slices.DeleteFunc(chosen.files, isHidden)
	}
	switch {
	case len(chosen.files) == 0:
		return nil, badSource("%s %q has no files in this commit", what, name)
	case isPlain && build.Static.SPA && chosen.context.child("index.html") == nil:
		return nil, badSource("`spa` needs the file %q, which is not in this commit", path.Join(name, "index.html"))
	}
	chosen.dockerfileName = writtenName
	chosen.written, err = static.Site(build, siteContext{
		folder: chosen.context,
		read:   func(name string, limit int64) (string, error) { return c.readHead(ctx, chosen.context, name, limit) },
	})
	return chosen, err
}

// siteContext implements static.Context.
type siteContext struct {
	folder *node
	read   func(name string, limit int64) (string, error)
}

func (s siteContext) Has(name string) bool { return s.folder.child(name) != nil }

func (s siteContext) Read(name string, limit int64) (string, error) { return s.read(name, limit) }

func (c *checkout) readHead(ctx context.Context, folder *node, name string, limit int64) (string, error) {
	file, err := c.lookup(ctx, folder, name)
	if err != nil || file == nil || !file.isFile() {
		return "", err
	}
	head := *file
	head.size = min(file.size, limit)
	return c.readText(ctx, &head)
}

// chooseFiles takes only the files and folders that are added to an image.
func (c *checkout) chooseFiles(ctx context.Context) (_ *selection, err error) {
	chosen := &selection{context: c.base.root, dockerfileName: writtenName}
	for i, file := range c.request.Build.Files {
		found, err := c.lookup(ctx, c.base.root, file.Source)
		if err != nil {
			return nil, err
		}
		before := len(chosen.files)
		switch {
		case found == nil:
		case found.isFile():
			chosen.files = append(chosen.files, found)
		default:
			if err := c.collect(ctx, found, chosen); err != nil {
				return nil, err
			}
		}
		if len(chosen.files) == before {
			return nil, badSource("`files` names %q, which is not in this commit", file.Source)
		}
		for _, added := range chosen.files[before:] {
			chosen.names = append(chosen.names, path.Join(static.FileName(i), added.from(found)))
		}
	}
	if len(chosen.files) == 0 {
		return nil, badSource("`files` names nothing to add to the image")
	}
	chosen.written, err = static.WithFiles(c.request.Build)
	return chosen, err
}
