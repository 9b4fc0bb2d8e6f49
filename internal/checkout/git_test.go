package checkout

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/spec"
)

// gitRemote answers with the real git, from a folder of repositories.
type gitRemote struct {
	t          *testing.T
	home, name string
}

func (g gitRemote) dir() string { return filepath.Join(g.home, g.name) }

func (g gitRemote) git(args ...string) string {
	cmd := exec.CommandContext(g.t.Context(), "git", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = g.dir(), &stderr
	cmd.Env = []string{"HOME=" + g.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		g.t.Errorf("git %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// create starts a repository. A content that starts with "-> " makes a link.
func (g gitRemote) create(name string, files map[string]string) gitRemote {
	g.name = name
	for file, content := range files {
		file = filepath.Join(g.dir(), file)
		err := os.MkdirAll(filepath.Dir(file), 0o700)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = os.Symlink(target, file)
		} else if err == nil && strings.HasPrefix(content, "#!") {
			err = os.WriteFile(file, []byte(content), 0o700)
		} else if err == nil {
			err = os.WriteFile(file, []byte(content), 0o600)
		}
		if err != nil {
			g.t.Fatal(err)
		}
	}
	g.git("init")
	return g
}

func (g gitRemote) commit() string {
	g.git("add", ".")
	g.git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Add files")
	return strings.TrimSpace(g.git("rev-parse", "HEAD"))
}

func (g gitRemote) URL() url.URL {
	return url.URL{Scheme: "https", Host: "github.test", Path: "/" + g.name}
}

func (g gitRemote) Tree(_ context.Context, id string, recursive bool) (listing Listing, _ error) {
	args := []string{"ls-tree", "-z", "-l", id}
	if recursive {
		args = []string{"ls-tree", "-z", "-l", "-r", "-t", id}
	}
	for line := range strings.SplitSeq(strings.TrimSuffix(g.git(args...), "\x00"), "\x00") {
		details, name, _ := strings.Cut(line, "\t")
		fields := strings.Fields(details)
		size, _ := strconv.ParseInt(fields[3], 10, 64)
		listing.Tree = append(listing.Tree, Entry{Path: name, Mode: fields[0], SHA: fields[2], Size: size})
	}
	return listing, nil
}

func (g gitRemote) Blob(_ context.Context, id string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(g.git("cat-file", "blob", id))), nil
}

// Tarball turns the filter off, as GitHub's servers do not have it.
func (g gitRemote) Tarball(_ context.Context, commit string) (io.ReadCloser, int64, error) {
	body := g.git("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false",
		"archive", "--format=tar.gz", "--prefix=top/", commit)
	return io.NopCloser(strings.NewReader(body)), -1, nil
}

func (g gitRemote) LFSObjects(_ context.Context, pointers []Pointer) (openers []Opener, _ error) {
	for _, p := range pointers {
		name := filepath.Join(g.dir(), ".git/lfs/objects", p.OID[:2], p.OID[2:4], p.OID)
		openers = append(openers, func(context.Context) (io.ReadCloser, error) { return os.Open(name) })
	}
	return openers, nil
}

func (g gitRemote) Submodule(_ context.Context, name string) (Remote, error) {
	g.name = name
	return g, nil
}

func TestTheArchiveIsWhatARealCloneHas(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		const missing = "this test needs git and git-lfs on PATH; Debian's package is git-lfs"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	home := gitRemote{t: t, home: t.TempDir()}
	home.git("lfs", "install", "--skip-repo")
	home.git("config", "--global", "protocol.file.allow", "always")
	home.create("acme/icons", map[string]string{"logo.bin": "not in Git LFS here"}).commit()
	lib := home.create("acme/lib", map[string]string{"my model.dat": "weights"})
	lib.git("lfs", "track", "my model.dat")
	lib.git("submodule", "add", "../icons", "art/icons")
	lib.commit()
	shop := home.create("acme/shop", map[string]string{
		".gitattributes": "*.bin filter=lfs -text\ntests export-ignore\nversion export-subst\n*.bat text eol=crlf\n" +
			"/api/vendor export-ignore\n",
		"api/version": "$Format:%H$", "api/run.bat": "one\ntwo\n", "api/run": "#!/bin/sh", "api/out": "-> ../README",
		"api/big.bin": strings.Repeat("z", 1<<20), "api/empty.bin": "", "api/tests/a.bin": "fixture",
		"api/tests/run": "#!/bin/sh", "api/tests/link": "-> a.bin", "api/raw/.gitattributes": "*.bin !filter",
		"api/raw/pointer.bin": fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 1\n", 1),
		"README":              "outside",
	})
	shop.git("submodule", "add", "../lib", "api/vendor/lib")
	request := image.SourceRequest{
		Commit: shop.commit(), Build: spec.Build{Context: "api"}, Submodules: []string{"acme/*"},
	}
	home.git("clone", "--recurse-submodules", "file://"+shop.dir(), "clone")

	want, clone := map[string]string{}, os.DirFS(filepath.Join(home.home, "clone", "api"))
	err := fs.WalkDir(clone, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".git" {
			return err
		}
		info, err := entry.Info()
		var content []byte
		switch {
		case err != nil:
			return err
		case info.Mode().IsRegular():
			content, err = fs.ReadFile(clone, name)
		case !info.IsDir():
			var target string
			target, err = fs.ReadLink(clone, name)
			content = []byte(target)
		}
		want[path.Join(spec.SourceContext, name)] = describeEntry(info.Mode(), string(content))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	got, err := unpackAll(Archive(t.Context(), shop, request))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-clone +archive):\n%s", err, diff)
	}
}
