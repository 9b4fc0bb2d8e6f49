package checkout

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/internal/static"
)

var errShort = errors.New("the content is shorter than its stated size")

// packer writes the archive.
type packer struct {
	*checkout
	out     *tar.Writer
	buffer  []byte
	now     time.Time
	folders map[string]bool
	// pointers holds the current part's Git LFS files, which are still to be fetched.
	pointers []lfsFile
}

// write packs the parts, and the Dockerfile if the bot wrote it.
func (c *checkout) write(ctx context.Context, to io.Writer, parts []*part, dockerfile string) error {
	deflated, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // Only an unknown level is an error.
	p := &packer{
		checkout: c, out: tar.NewWriter(deflated), buffer: make([]byte, 32<<10),
		now: time.Now().Truncate(time.Second), folders: map[string]bool{".": true},
	}
	for _, next := range parts {
		if err := p.copyTarball(ctx, next); err != nil {
			return err
		}
		if err := p.copyBlobs(ctx, next); err != nil {
			return err
		}
		if err := p.copyLFSObjects(ctx, next.repo); err != nil {
			return err
		}
	}
	if dockerfile != "" {
		err := cmp.Or(p.writeText(spec.SourceDockerfile, dockerfile),
			p.writeText(spec.SourceDockerfile+ignoreSuffix, static.Ignore))
		if err != nil {
			return err
		}
	}
	// The context may have no files.
	if err := p.writeFolder(spec.SourceContext); err != nil {
		return err
	}
	return errors.Join(p.out.Close(), deflated.Close())
}

func (p *packer) copyTarball(ctx context.Context, from *part) error {
	if err := p.openTarball(ctx, from); err != nil || from.tarball == nil {
		return err
	}
	defer from.tarball.Close()
	if err := p.unpack(from); err != nil {
		return fmt.Errorf("read GitHub's archive: %w", err)
	}
	return nil
}

// unpack reads the tarball to its end, where the checksum is.
func (p *packer) unpack(from *part) error {
	inflated, err := gzip.NewReader(metered{from.tarball, &p.limits.downloaded})
	if err != nil {
		return err
	}
	unpacked := metered{inflated, &p.limits.unpacked}
	for in := tar.NewReader(unpacked); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, unpacked)
			return err
		}
		if err != nil {
			return err
		}
		if err := p.limits.unpacked.check(header.Size); err != nil {
			return err
		}
		if err := p.copyEntry(from, header, in); err != nil {
			return err
		}
	}
}

// copyEntry skips an entry unless the listing has the same kind of thing at its path.
func (p *packer) copyEntry(from *part, header *tar.Header, content io.Reader) error {
	_, name, _ := strings.Cut(header.Name, "/")
	// git allows names that are not UTF-8. The listing is JSON, so it has U+FFFD for each invalid byte. The last elements
	// of the path are therefore taken from the tarball.
	listed := string([]rune(name))
	it := from.fromTarball[listed]
	if it == nil || it.written {
		return nil
	}
	if listed != name {
		it.name = restoreBytes(it.name, name)
	}
	switch {
	case header.Typeflag == tar.TypeSymlink && it.mode == modeSymlink:
		return p.add(it, int64(len(header.Linkname)), strings.NewReader(header.Linkname))
	case header.Typeflag == tar.TypeReg && it.isFile():
		return p.add(it, header.Size, content)
	default:
		return nil
	}
}

// restoreBytes copies the original bytes from a file's path in its repository into its path in the archive. The two
// paths end in the same elements.
func restoreBytes(name, raw string) string {
	steps, rawSteps := strings.Split(name, "/"), strings.Split(raw, "/")
	for back := 1; back < len(steps) && back <= len(rawSteps); back++ {
		steps[len(steps)-back] = rawSteps[len(rawSteps)-back]
	}
	return strings.Join(steps, "/")
}

// copyBlobs fetches what the tarball left out or would have rewritten.
func (p *packer) copyBlobs(ctx context.Context, from *part) error {
	var downloads []download
	for _, it := range from.items {
		if it.written {
			continue
		}
		if err := p.limits.reads.spend(1); err != nil {
			return badSource("%q is not in GitHub's archive, and %v: mark fewer paths export-ignore or export-subst",
				it.path, err)
		}
		if err := p.spendBytes(it, it.size); err != nil {
			return err
		}
		downloads = append(downloads, download{
			path: it.path, size: it.size,
			open: func(ctx context.Context) (io.ReadCloser, error) { return it.repo.Blob(ctx, it.id) },
			use:  func(content io.Reader) error { return p.add(it, it.size, content) },
		})
	}
	return downloadAll(ctx, downloads)
}

func (p *packer) spendBytes(it *item, size int64) error {
	if err := cmp.Or(p.limits.downloaded.spend(size), p.limits.unpacked.spend(size)); err != nil {
		return badSource("with %q, %v", it.path, err)
	}
	return nil
}

// add takes an item's content as git stores it.
func (p *packer) add(it *item, size int64, content io.Reader) error {
	it.written = true
	switch {
	case it.mode == modeSymlink:
		return p.writeLink(it, size, content)
	case it.inLFS && size < maxPointerBytes:
		return p.addPossiblePointer(it, size, content)
	default:
		return p.writeFile(it, size, content)
	}
}

func (p *packer) writeLink(it *item, size int64, content io.Reader) error {
	target := make([]byte, min(size, maxPathBytes))
	if _, err := io.ReadFull(content, target); err != nil {
		return err
	}
	if size == 0 || size > maxPathBytes || slices.Contains(target, 0) {
		return badSource("the link %q has a target that no file system can hold", it.path)
	}
	return p.writeHeader(tar.Header{Typeflag: tar.TypeSymlink, Name: it.name, Linkname: string(target), Mode: 0o777})
}

func (p *packer) writeFile(it *item, size int64, content io.Reader) error {
	header := tar.Header{Typeflag: tar.TypeReg, Name: it.name, Size: size, Mode: 0o644}
	if it.mode == modeExecutable {
		header.Mode = 0o755
	}
	if err := p.writeHeader(header); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(p.out, io.LimitReader(content, size), p.buffer)
	if err == nil && copied < size {
		return errShort
	}
	return err
}

func (p *packer) writeText(name, text string) error {
	return p.writeFile(&item{node: &node{}, name: name}, int64(len(text)), strings.NewReader(text))
}

func (p *packer) writeFolder(name string) error {
	if p.folders[name] {
		return nil
	}
	p.folders[name] = true
	return p.writeHeader(tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
}

// writeHeader first writes the folders above the entry.
func (p *packer) writeHeader(header tar.Header) error {
	if err := p.writeFolder(path.Dir(path.Clean(header.Name))); err != nil {
		return err
	}
	header.ModTime = p.now
	return p.out.WriteHeader(&header)
}
