package github

import (
	"context"
	"net/http"

	"github.com/previewbot/previewbot/internal/ledger"
)

// maxPullFiles is where GitHub ends its list of a pull request's files.
const maxPullFiles = 3000

// ChangedFiles returns every path that a pull request touches, a renamed file
// under both names.
func (c *Client) ChangedFiles(ctx context.Context, at ledger.Target) (paths []string, complete bool, _ error) {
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
