package operator

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/previewbot/previewbot/internal/detect"
)

// FindConfig returns the path of the config of the repository that contains dir. Outside a repository,
// it looks in dir. The path is relative if dir is.
func FindConfig(dir string) (string, error) {
	root, _ := detect.Root(dir)
	for _, name := range []string{"preview.yaml", "preview.yml"} {
		path := filepath.Join(root, ".github", name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf("found no %s; write one with `bot init`, or name a file",
		filepath.Join(root, ".github", "preview.yaml"))
}

// openCheckout opens the repository that a config is for, or returns nil. That is the repository that
// contains the config. A loose file, such as a draft or a pipe, is for the working directory's.
func openCheckout(configPath string) *checkout {
	dir := filepath.Dir(configPath)
	name, found := detect.Root(dir)
	if !found && filepath.Base(dir) != ".github" {
		name, found = detect.Root(".")
	}
	if !found {
		return nil
	}
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil
	}
	return &checkout{root}
}

// checkout is a config.Checkout that follows no link out of the repository.
type checkout struct{ *os.Root }

func (c *checkout) ExposedPort(dockerfile, target string) int {
	return detect.ExposedPort(c.Name(), dockerfile, target)
}
