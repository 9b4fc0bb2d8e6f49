package checkout

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxPointerBytes is Git LFS's limit: a file of this size or more is never a pointer.
	maxPointerBytes = 1024
	// objectsPerBatch is the most that GitHub takes in one request.
	objectsPerBatch = 100
)

var (
	pointerStart  = regexp.MustCompile(`^\s*version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n`)
	pointerFields = regexp.MustCompile(`^oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*$`)
)

// Pointer names a Git LFS object, as the batch API does.
type Pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
}

type lfsFile struct {
	*item
	pointer Pointer
}

// addPossiblePointer saves a Git LFS pointer for copyLFSObjects. A file that is not a pointer is written unchanged.
func (p *packer) addPossiblePointer(it *item, size int64, content io.Reader) error {
	text := make([]byte, size)
	if _, err := io.ReadFull(content, text); err != nil {
		return err
	}
	start := pointerStart.Find(text)
	if start == nil {
		return p.writeFile(it, size, bytes.NewReader(text))
	}
	fields := pointerFields.FindSubmatch(text[len(start):])
	if fields == nil {
		return badSource("the Git LFS pointer %q is malformed, or needs an extension: add the file again", it.path)
	}
	pointer := Pointer{OID: string(fields[1])}
	pointer.Size, _ = strconv.ParseInt(string(fields[2]), 10, 64) // 18 digits fit.
	if pointer.Size == 0 {
		return p.writeFile(it, 0, content)
	}
	p.pointers = append(p.pointers, lfsFile{it, pointer})
	return p.spendBytes(it, pointer.Size)
}

func (p *packer) copyLFSObjects(ctx context.Context, repo *repository) error {
	files := p.pointers
	p.pointers = nil
	if len(files) == 0 {
		return nil
	}
	if err := p.checkLFSServer(ctx, repo, files[0]); err != nil {
		return err
	}
	for batch := range slices.Chunk(files, objectsPerBatch) {
		var pointers []Pointer
		for _, file := range batch {
			pointers = append(pointers, file.pointer)
		}
		openers, err := repo.LFSObjects(ctx, pointers)
		if err != nil {
			return batch[0].explain(err)
		}
		var downloads []download
		for i, file := range batch {
			downloads = append(downloads, download{
				path: file.path, size: file.pointer.Size,
				open: func(ctx context.Context) (io.ReadCloser, error) {
					body, err := openers[i](ctx)
					return body, file.explain(err)
				},
				use: func(content io.Reader) error { return p.writeLFSObject(file, content) },
			})
		}
		if err := downloadAll(ctx, downloads); err != nil {
			return err
		}
	}
	return nil
}

func (f lfsFile) explain(err error) error {
	if !isDenied(err) {
		return err
	}
	return badSource("the Git LFS file %q cannot be fetched (%v): run git lfs push --all, and check the owner's quota",
		f.path, err)
}

// writeLFSObject relies on the download to report a broken connection. If a complete download has the wrong bytes, a
// retry would get the same bytes.
func (p *packer) writeLFSObject(file lfsFile, content io.Reader) error {
	sum := sha256.New()
	err := p.writeFile(file.item, file.pointer.Size, io.TeeReader(content, sum))
	if err != nil && !errors.Is(err, errShort) {
		return err
	}
	if err != nil || hex.EncodeToString(sum.Sum(nil)) != file.pointer.OID {
		return badSource("the Git LFS file %q does not match its pointer's size and SHA-256: add the file again",
			file.path)
	}
	return nil
}

// checkLFSServer refuses a repository whose .lfsconfig names any server but its own.
func (c *checkout) checkLFSServer(ctx context.Context, repo *repository, needed lfsFile) error {
	foreign := false
	err := c.readConfig(ctx, repo.root.file(".lfsconfig"), func(section, name, key, value string) {
		setting := section + "." + name + "." + key
		if setting == "lfs..url" || setting == "remote.origin.lfsurl" {
			server, ok := repositoryAt(strings.TrimSuffix(strings.TrimRight(value, "/"), "/info/lfs"), repo.URL())
			foreign = foreign || !ok || !strings.EqualFold(server, nameOf(repo))
		}
	})
	if err == nil && foreign {
		return badSource("the Git LFS file %q is on a server that .lfsconfig names, and only the repository's own "+
			"Git LFS on GitHub is read", needed.path)
	}
	return err
}
