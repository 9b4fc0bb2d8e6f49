package scaffold

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/previewbot/previewbot/internal/detect"
)

// Save writes the draft into the repository that contains dir, or into dir if it is not in a
// repository. It returns the file's path. It replaces an existing config only if force is set, and
// keeps that file's name. If the write fails, the old config is unchanged.
func (d *Draft) Save(dir string, force bool) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	root, _ := detect.Root(dir)
	folder := filepath.Join(root, ".github")
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	for _, name := range []string{"preview.yaml", "preview.yml"} {
		path := filepath.Join(folder, name)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if !force {
			return "", fmt.Errorf("%s exists; replace it with --force, or print the new config with --stdout", path)
		}
		next := path + "." + rand.Text()
		if err := create(next, d.Text); err != nil {
			return "", err
		}
		if err := os.Rename(next, path); err != nil {
			return "", errors.Join(err, os.Remove(next))
		}
		return path, nil
	}
	path := filepath.Join(folder, "preview.yaml")
	return path, create(path, d.Text)
}

// create writes a new file. If the write fails, it removes the file.
func create(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
