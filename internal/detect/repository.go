package detect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on what detection reads.
const (
	maxFileSize = 1 << 20
	// maxDepth is the number of folders above a file that the walk lists.
	maxDepth   = 4
	maxFolders = 2000
	// maxFolderEntries limits one folder, and maxFiles the whole walk.
	maxFolderEntries = 5000
	maxFiles         = 50000
)

// skippedFolders hold dependencies or generated files.
var skippedFolders = []string{
	"node_modules", "vendor", "bower_components", "venv", "site-packages", "__pycache__", "target", "_build", "deps",
	"obj", "tmp", "coverage", "third_party", "testdata",
}

// repository is a folder that detection reads. Its paths have forward slashes, and start at its root.
type repository struct {
	root *os.Root
	// files is the result of the walk. It is nil before the walk.
	files []string
	// partial is true if the walk stopped at a limit on its size.
	partial bool
}

func openRepository(dir string) (*repository, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &repository{root: root}, nil
}

func (r *repository) close() { _ = r.root.Close() }

// read returns a file as UTF-8 with no byte order mark, and with \n at the ends of lines. It refuses a
// file outside the repository, a private file of variables, and a link to either.
func (r *repository) read(name string) ([]byte, error) {
	name = path.Clean(name)
	info, err := r.root.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", name)
	case r.isPrivate(name):
		return nil, fmt.Errorf("%s: %w", name, errPrivate)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB", name)
	}
	file, err := r.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileSize), unicode.BOMOverride(transform.Nop)))
	return []byte(strings.ReplaceAll(string(data), "\r\n", "\n")), err
}

var errPrivate = errors.New("it may hold real secrets, so it is not read")

// isPrivate reports whether a path is a private file of variables, or a chain of links to one.
func (r *repository) isPrivate(name string) bool {
	for range 16 {
		if isPrivateEnv(name) {
			return true
		}
		target, err := r.root.Readlink(name)
		if err != nil {
			return false
		}
		name = path.Dir(name) + "/" + target // Not cleaned, because the folder may be a link too.
	}
	return true
}

// isPrivateEnv reports whether a file has a name such as .env, .env.local or prod.env.
func isPrivateEnv(name string) bool {
	base := strings.ToLower(path.Base(name))
	return (strings.HasPrefix(base, ".env") || strings.HasSuffix(base, ".env")) && !isSampleEnv(base)
}

// isSampleEnv reports whether a file has a name such as .env.example or env.sample.
func isSampleEnv(name string) bool {
	words := wordsOf(path.Base(name))
	return slices.Contains(words, "env") && containsAny(words, "example", "sample", "template", "dist")
}

// text returns a file's content, or "" if the file cannot be read.
func (r *repository) text(name string) string {
	data, _ := r.read(name)
	return string(data)
}

// isFile reports whether the path is a regular file in the repository.
func (r *repository) isFile(name string) bool {
	info, err := r.root.Stat(path.Clean(name))
	return err == nil && info.Mode().IsRegular()
}

// isDir reports whether the path is a folder in the repository.
func (r *repository) isDir(name string) bool {
	info, err := r.root.Stat(path.Clean(name))
	return err == nil && info.IsDir()
}

// first returns the path of the first of these files that dir has, or "".
func (r *repository) first(dir string, names ...string) string {
	for _, name := range names {
		if name = path.Join(dir, name); r.isFile(name) {
			return name
		}
	}
	return ""
}

// find returns the files that match, shallowest first and then by name. It sees only what the walk lists.
func (r *repository) find(match func(name string) bool) []string {
	if r.files == nil {
		r.walk()
	}
	var found []string
	for _, name := range r.files {
		if match(name) {
			found = append(found, name)
		}
	}
	return found
}

// walk lists files breadth first, so that a limit cuts off the deepest. It enters no link.
func (r *repository) walk() {
	r.files = []string{}
	for queue, seen := []string{"."}, 0; len(queue) > 0; queue, seen = queue[1:], seen+1 {
		if seen == maxFolders || len(r.files) >= maxFiles {
			r.partial = true
			return
		}
		for _, entry := range r.list(queue[0]) {
			name := path.Join(queue[0], entry.Name())
			if !entry.IsDir() {
				r.files = append(r.files, name)
			} else if !isSkipped(entry.Name()) && strings.Count(name, "/") < maxDepth {
				queue = append(queue, name)
			}
		}
	}
}

func isSkipped(folder string) bool {
	isHidden := strings.HasPrefix(folder, ".") && folder != ".docker" && folder != ".vitepress"
	return isHidden || slices.Contains(skippedFolders, folder)
}

func (r *repository) list(dir string) []fs.DirEntry {
	if !r.isDir(dir) { // Opening a named pipe would block.
		return nil
	}
	folder, err := r.root.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(maxFolderEntries)
	r.partial = r.partial || len(entries) == maxFolderEntries
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries
}

// wordsOf returns the runs of letters and digits in text, in lower case.
func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
}

func containsAny(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}
