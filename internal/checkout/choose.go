package checkout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// selection is the part of a commit that a build gets.
type selection struct {
	context *node
	// files holds the context's files and links, with those of its submodules.
	files      []*node
	submodules []*node
	// dockerfileName is the path from the context, or empty for buildpacks.
	dockerfileName string
	// dockerfile and ignore are nil if there is none. ignore is NAME.dockerignore.
	dockerfile, ignore *node
	// written is the Dockerfile, if the bot writes it.
	written string
	// names, if set, holds the path in the archive's context of each of files.
	names []string
}

const ignoreSuffix = ".dockerignore"

func (c *checkout) choose(ctx context.Context) (*selection, error) {
	switch build := c.request.Build; {
	case build.Static != nil:
		return c.chooseSite(ctx)
	case build.Base != "":
		return c.chooseFiles(ctx)
	}
	name := c.request.Build.Context
	chosen, err := c.chooseFolder(ctx, name, "the build's context")
	if err != nil {
		return nil, err
	}
	if err := c.chooseDockerfile(ctx, chosen); err != nil {
		return nil, err
	}
	if len(chosen.files) == 0 && chosen.dockerfile == nil {
		return nil, badSource("the build's context %q has no files in this commit", name)
	}
	return chosen, nil
}

// chooseFolder makes a folder the context. what names the folder in an error.
func (c *checkout) chooseFolder(ctx context.Context, name, what string) (*selection, error) {
	folder, err := c.lookup(ctx, c.base.root, name)
	if err != nil {
		return nil, err
	}
	if folder == nil || folder.mode != modeFolder {
		return nil, badSource("%s %q is not a folder in this commit", what, name)
	}
	chosen := &selection{context: folder}
	return chosen, c.collect(ctx, folder, chosen)
}

// nameOfFile returns the path of files[i] from the archive's context.
func (s *selection) nameOfFile(i int) string {
	if s.names != nil {
		return s.names[i]
	}
	return s.files[i].from(s.context)
}

// collect adds all that lies beneath a folder.
func (c *checkout) collect(ctx context.Context, folder *node, into *selection) error {
	if err := c.list(ctx, folder, true); err != nil {
		return err
	}
	for _, child := range folder.children {
		var err error
		switch child.mode {
		case modeFolder:
			err = c.collect(ctx, child, into)
		case modeSubmodule:
			err = c.collectSubmodule(ctx, child, into)
		default:
			into.files = append(into.files, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collectSubmodule skips a submodule marked `update = none`, as a clone does.
func (c *checkout) collectSubmodule(ctx context.Context, link *node, into *selection) error {
	declared, err := c.moduleOf(ctx, link)
	if err != nil || declared.update == "none" {
		return err
	}
	root, err := c.mount(ctx, link)
	if err != nil {
		return err
	}
	into.submodules = append(into.submodules, root)
	return c.collect(ctx, root, into)
}

func (c *checkout) chooseDockerfile(ctx context.Context, chosen *selection) (err error) {
	build := c.request.Build
	chosen.dockerfileName = build.Dockerfile
	if build.Dockerfile == "" {
		chosen.dockerfileName = usualDockerfile(chosen.context)
	}
	if chosen.dockerfileName == "" {
		if build.Target != "" {
			return badSource("the build has the target %q, but its context %q has no Dockerfile or Containerfile: "+
				"name the file in `dockerfile`, or remove `target` to use buildpacks", build.Target, build.Context)
		}
		return nil
	}
	name := path.Join(build.Context, chosen.dockerfileName)
	if chosen.dockerfile, err = c.lookup(ctx, c.base.root, name); err != nil {
		return err
	}
	if chosen.dockerfile == nil || !chosen.dockerfile.isFile() {
		return badSource("the Dockerfile %q is not a file in this commit", name)
	}
	ignore, err := c.lookup(ctx, c.base.root, name+ignoreSuffix)
	if ignore != nil && ignore.isFile() {
		chosen.ignore = ignore
	}
	return err
}

func usualDockerfile(folder *node) string {
	for _, name := range spec.DockerfileNames() {
		if found := folder.child(name); found != nil && (found.isFile() || found.mode == modeSymlink) {
			return name
		}
	}
	return ""
}

// fingerprint hashes the context's entries, and then whatever else shapes the
// source. Stored keys depend on the first part: an image is reused only while a
// plain context keeps its fingerprint.
func (s *selection) fingerprint() string {
	sum := sha256.New()
	if s.written != "" {
		// Such a source may have only some of the context's files.
		fmt.Fprintf(sum, "written %q\x00", s.written)
		for i, file := range s.files {
			fmt.Fprintf(sum, "%s %s %s\x00", file.mode, file.id, s.nameOfFile(i))
		}
	} else {
		// The id that GitHub gives for a commit's root is the commit's own.
		for _, entry := range s.context.children {
			fmt.Fprintf(sum, "%s %s %s\x00", entry.mode, entry.id, path.Base(entry.path))
		}
	}
	for _, root := range s.submodules {
		fmt.Fprintf(sum, "submodule %s %s\x00", nameOf(root.repo), root.from(s.context))
	}
	visited := map[*node]bool{}
	for _, file := range s.files {
		hashAttributes(sum, file.parent, visited)
	}
	for i, file := range []*node{s.dockerfile, s.ignore} {
		name := s.dockerfileName + []string{"", ignoreSuffix}[i]
		if file == nil || file.path == strings.TrimPrefix(s.context.path+"/", "./")+name {
			continue
		}
		fmt.Fprintf(sum, "dockerfile %s %s\x00", file.id, name)
		hashAttributes(sum, file.parent, visited)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// hashAttributes writes each .gitattributes that applies in a folder and has not
// been written. Without one, no file is in Git LFS and .lfsconfig has no effect.
func hashAttributes(sum io.Writer, folder *node, visited map[*node]bool) {
	root := folder.repo.root
	for ; folder != root.parent && !visited[folder]; folder = folder.parent {
		visited[folder] = true
		attributes := folder.file(".gitattributes")
		if attributes == nil {
			continue
		}
		fmt.Fprintf(sum, "attributes %s %s\x00", attributes.id, attributes.path)
		if config := root.file(".lfsconfig"); config != nil {
			fmt.Fprintf(sum, "lfsconfig %s\x00", config.id)
		}
	}
}
