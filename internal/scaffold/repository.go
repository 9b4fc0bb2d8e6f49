package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/previewbot/previewbot/internal/detect"
)

// fromRepository drafts a config from the repository's own files. minimal is the draft for an empty
// repository. Making it has checked the request's name and image.
func fromRepository(r Request, name string, minimal *Draft) (*Draft, error) {
	dir, err := filepath.Abs(r.Dir)
	if err != nil {
		return nil, err
	}
	root, _ := detect.Root(dir)
	options := detect.Options{PostgresSidecar: r.PostgresSidecar}
	if r.From != "" {
		if options.Compose, err = pathIn(root, r.From); err != nil {
			return nil, err
		}
	}
	proposal, err := detect.Read(root, options)
	if err != nil {
		return nil, err
	}
	c := &proposal.Config
	primary := cmp.Or(c.Primary, slices.Min(slices.Collect(maps.Keys(c.Services))))
	if r.Image != "" {
		proposal.UseImage(primary, r.Image)
	}
	if r.Name != "" || r.Image != "" && len(c.Services) == 1 {
		if err := c.Rename(primary, name); err != nil {
			return nil, err
		}
	}
	text, err := proposal.Text()
	return &Draft{Text: text, Notes: minimal.Notes, Findings: proposal.Notes}, err
}

// pathIn returns a file's path from the repository's root.
func pathIn(root, file string) (string, error) {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	relative, err := filepath.Rel(root, absolute)
	if err != nil || !filepath.IsLocal(relative) {
		return "", errors.Join(err, fmt.Errorf("%s is outside the repository; run bot init where the Compose file is", file))
	}
	return filepath.ToSlash(relative), nil
}
