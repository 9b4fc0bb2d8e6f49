package sandbox

import (
	"maps"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// ConfigPath is where a repository keeps its preview config.
const ConfigPath = ".github/preview.yaml"

// Images are the images that CI builds from a commit, by service name.
type Images map[string]fakegoogle.Image

// Change is a commit and the images that CI builds from it.
type Change struct {
	// Config is the text at ConfigPath. Empty means no file.
	Config string
	// Files are the commit's other files.
	Files fakegithub.Files
	// Images are pushed as ImageRef(service, sha) before GitHub sends the webhook for the commit.
	Images Images
}

// ImageRef is the reference that CI gives to a service's image.
func ImageRef(service, tag string) string { return Registry + "/" + service + ":" + tag }

// Commit stores a change in repo, pushes its images and returns the commit's SHA. Use the
// SHA to open or update a pull request.
func (w *World) Commit(repo *fakegithub.Repo, change Change) (string, error) {
	files := fakegithub.Files{"README.md": "A shop.\n"}
	maps.Copy(files, change.Files)
	if change.Config != "" {
		files[ConfigPath] = change.Config
	}
	sha := repo.Commit(files)
	for service, image := range change.Images {
		if _, err := w.Google.PushImage(ImageRef(service, sha), image); err != nil {
			return "", err
		}
	}
	return sha, nil
}

// Open commits a change to w.Repo and opens a pull request with it.
func (w *World) Open(number int, change Change) (*fakegithub.Pull, error) {
	sha, err := w.Commit(w.Repo, change)
	if err != nil {
		return nil, err
	}
	return w.Repo.Open(fakegithub.Proposal{Number: number, Head: sha}), nil
}

// Push commits a change to a pull request of w.Repo.
func (w *World) Push(pull *fakegithub.Pull, change Change) error {
	sha, err := w.Commit(w.Repo, change)
	if err == nil {
		pull.SetHead(sha)
	}
	return err
}
