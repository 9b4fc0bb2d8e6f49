package checkout

import (
	"context"
	"io"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gitattributes"
	"github.com/previewbot/previewbot/internal/spec"
)

// fewFiles is how many files are sooner fetched one by one.
const fewFiles = 16

// item is a file or a link on its way into the archive.
type item struct {
	*node
	// name is the path in the archive.
	name string
	// inLFS is set if the attributes say filter=lfs.
	inLFS   bool
	written bool
}

// part is what one repository adds to the archive.
type part struct {
	repo  *repository
	items []*item
	// fromTarball holds, by their paths in the repository, the items that its
	// tarball should have unchanged.
	fromTarball map[string]*item
	// tarball is nil until the download has started.
	tarball io.ReadCloser
}

func (c *checkout) archive(ctx context.Context) (io.ReadCloser, error) {
	ctx, cancel := withTimeout(ctx)
	var parts []*part
	chosen, err := c.choose(ctx)
	if err == nil {
		parts, err = c.plan(ctx, chosen)
	}
	if err == nil {
		// Open the first download now, so that no upload starts if GitHub refuses it.
		err = c.openTarball(ctx, parts[0])
	}
	if err != nil {
		defer cancel()
		return nil, reason(ctx, err)
	}
	reader, writer := io.Pipe()
	// This also frees a write that nobody reads.
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer cancel()
		writer.CloseWithError(reason(ctx, asGitHubError(c.write(ctx, writer, parts, chosen.written))))
	}()
	return stream{Reader: reader, cancel: cancel}, nil
}

type stream struct {
	io.Reader
	cancel context.CancelFunc
}

func (s stream) Close() error {
	s.cancel()
	return nil
}

// asGitHubError marks an error in the stream as GitHub's. Otherwise it would look like an error of the bucket that the
// stream is uploaded to.
func asGitHubError(err error) error {
	if err == nil || isBadSource(err) {
		return err
	}
	cause := fault.Of(err)
	blamed := &fault.Error{Kind: fault.Transient, Cause: fault.GitHubDown, Message: err.Error(), RetryAt: cause.RetryAt}
	if cause.Kind == fault.Throttled {
		blamed.Kind = fault.Throttled
	}
	return blamed
}

// plan returns at least one part.
func (c *checkout) plan(ctx context.Context, chosen *selection) (parts []*part, _ error) {
	var items []*item
	for i, file := range chosen.files {
		items = append(items, &item{node: file, name: spec.SourceContext + "/" + chosen.nameOfFile(i)})
	}
	if chosen.dockerfile != nil {
		items = append(items, &item{node: chosen.dockerfile, name: spec.SourceDockerfile})
	}
	if chosen.ignore != nil {
		items = append(items, &item{node: chosen.ignore, name: spec.SourceDockerfile + ignoreSuffix})
	}
	// A few files to add to an image are not worth the whole repository's tarball.
	useTarball := chosen.names == nil || len(chosen.files) > fewFiles
	stacks := attributeStacks{}
	for i, it := range items {
		stack, err := c.stackIn(ctx, it.parent, stacks)
		// Matching many patterns against many paths can outlast the deadline.
		if err := reason(ctx, err); err != nil {
			return nil, err
		}
		index := slices.IndexFunc(parts, func(p *part) bool { return p.repo == it.repo })
		if index < 0 {
			index, parts = len(parts), append(parts, &part{repo: it.repo, fromTarball: map[string]*item{}})
		}
		name := it.from(it.repo.root)
		attributes := stack.Of(name)
		it.inLFS = attributes["filter"] == "lfs"
		parts[index].items = append(parts[index].items, it)
		inContext := i < len(chosen.files)
		if useTarball && inContext && attributes["export-subst"] != gitattributes.Set {
			parts[index].fromTarball[name] = it
		}
	}
	return parts, nil
}

func (c *checkout) openTarball(ctx context.Context, p *part) error {
	if p.tarball != nil || len(p.fromTarball) == 0 {
		return nil
	}
	body, size, err := p.repo.Tarball(ctx, p.repo.root.id)
	if err != nil {
		return err
	}
	if err := c.limits.downloaded.check(size); err != nil {
		_ = body.Close()
		return err
	}
	p.tarball = body
	return nil
}
