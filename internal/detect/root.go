package detect

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Root returns the root of the repository that contains dir. Outside a repository it returns dir and
// false. The path is relative if dir is. Any .git entry counts, because .git is a file in a worktree
// or a submodule.
func Root(dir string) (root string, found bool) {
	var below fs.FileInfo
	for at := dir; ; at = filepath.Join(at, "..") {
		info, err := os.Stat(at)
		if err != nil || os.SameFile(info, below) {
			return dir, false
		}
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return at, true
		}
		below = info
	}
}
