package try

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

// The sandbox keeps every commit and every build's source in memory.
const (
	maxTreeBytes = 256 << 20
	maxTreeFiles = 100_000
)

// tree maps slash-separated paths to the files of a folder.
type tree = map[string]fakegithub.Entry

// findConfig returns the path of the config, relative to dir.
func findConfig(dir string) (string, error) {
	for _, name := range []string{".github/preview.yaml", ".github/preview.yml"} {
		if exists(filepath.Join(dir, name)) {
			return name, nil
		}
	}
	return "", fmt.Errorf("%s has no .github/preview.yaml; run `bot init` in the repository's root to write one", dir)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// readTree returns the files that GitHub would have if all of dir were committed. It includes the files of
// checked-out submodules, and excludes the file leaveOut. dir must be absolute.
func readTree(ctx context.Context, dir, leaveOut string) (tree, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	names, err := listFiles(ctx, dir)
	if err != nil {
		return nil, err
	}
	if len(names) > maxTreeFiles {
		return nil, tooLarge(dir)
	}
	leftOut, _ := os.Stat(leaveOut) // If there is no such file, nothing is left out.
	infos, size := map[string]fs.FileInfo{}, int64(0)
	for _, name := range names {
		info, err := os.Lstat(filepath.Join(dir, name))
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR): // Deleted, but not yet committed.
		case err != nil:
			return nil, err
		case os.SameFile(info, leftOut):
		case info.Mode().IsRegular(), info.Mode().Type() == fs.ModeSymlink:
			infos[name] = info
			size += info.Size()
		}
	}
	if size > maxTreeBytes {
		return nil, tooLarge(dir)
	}
	files := tree{}
	for name, info := range infos {
		if files[name], err = readEntry(filepath.Join(dir, name), info.Mode()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// absentSubmodules returns the submodules that are not checked out. readTree cannot include
// their files. git lists such submodules as folders.
func absentSubmodules(ctx context.Context, dir string) ([]string, error) {
	if !exists(filepath.Join(dir, ".gitmodules")) {
		return nil, nil
	}
	names, err := listFiles(ctx, dir)
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Lstat(filepath.Join(dir, name))
		return err != nil || !info.IsDir()
	}), err
}

func tooLarge(dir string) error {
	return fmt.Errorf("%s has more than %d MiB or %d files, which is the limit of `bot try`; "+
		"make it a git checkout that ignores what the build does not need", dir, maxTreeBytes>>20, maxTreeFiles)
}

func readEntry(name string, mode fs.FileMode) (fakegithub.Entry, error) {
	if mode.Type() == fs.ModeSymlink {
		target, err := os.Readlink(name)
		return fakegithub.Entry{Content: filepath.ToSlash(target), Symlink: true}, err
	}
	content, err := os.ReadFile(name)
	return fakegithub.Entry{Content: string(content), Executable: mode&0o100 != 0}, err
}

func listFiles(ctx context.Context, dir string) ([]string, error) {
	for at := dir; !exists(filepath.Join(at, ".git")); at = filepath.Dir(at) {
		if at == filepath.Dir(at) {
			return listFolder(dir)
		}
	}
	return listCheckout(ctx, dir)
}

// listFolder lists a folder's files. It stops early when there are more files than the limit.
func listFolder(dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(names) > maxTreeFiles:
			return fs.SkipAll
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !entry.IsDir():
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

func listCheckout(ctx context.Context, dir string) (names []string, err error) {
	var stderr bytes.Buffer
	git := exec.CommandContext(ctx, "git", "-C", dir, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	git.Stderr = &stderr
	out, err := git.Output()
	if err != nil {
		return nil, fmt.Errorf("%s is in a git checkout, but git could not list its files: %w\n%s", dir, err, &stderr)
	}
	for name := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
		if !isCheckout(filepath.Join(dir, name)) {
			names = append(names, name)
			continue
		}
		inner, err := listCheckout(ctx, filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		for _, innerName := range inner {
			names = append(names, path.Join(name, innerName))
		}
	}
	return names, nil
}

// isCheckout is false for a symlink to a checkout.
func isCheckout(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && exists(filepath.Join(dir, ".git"))
}
