package gitattributes

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const rootFile = "\uFEFF*.bin filter=lfs -text\r\n" + `# *.txt commented
[attr]large filter=lfs other
[attr]huge large
[attr]loop loop
  *.psd	large
*.iso huge !other loop
keep.psd -large
plain.bin !filter
/top.txt anchored
docs/*.md shallow
docs/** deep
**/fixtures/* anywhere
a/**/z between
build/ folder
my[[:space:]]file spaced
"quoted \"name\"\303\251" quoted
{a,b}.c braces
\#hash hash
!negative negative
v[0-9].? class
v[!0-9].? negated
mid**dle stars
[broken unclosed
`

const innerFile = "*.bin -filter\n/only.txt inner=1\n[attr]large ignored\n*.raw large\n"

func TestAttributesAreGits(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		const missing = "this test needs git on PATH"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	names := []string{
		"a.bin", "x/y/a.bin", "plain.bin", "a.psd", "keep.psd", "a.iso", "top.txt", "x/top.txt", "docs", "docs/a.md",
		"docs/x/a.md", "x/docs/a.md", "fixtures/a", "x/fixtures/a", "x/fixtures/y/a", "a/z", "a/b/c/z", "build",
		"build/", "build/a", "my file", `quoted "name"é`, "a.c", "{a,b}.c", "#hash", "negative", "!negative",
		"v1.x", "vv.x", "mid-dle", "mid/dle", "[broken", "A.BIN", ".bin", "sub/a.bin",
		"sub/only.txt", "sub/x/only.txt", "sub/a.raw",
	}
	dir := t.TempDir()
	for name, text := range map[string]string{".gitattributes": rootFile, "sub/.gitattributes": innerFile} {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	git := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "core.ignoreCase=false"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSuffix(string(out), "\x00")
	}
	git("init")
	want := map[string]string{}
	listed := strings.Split(git(append([]string{"check-attr", "--all", "-z", "--"}, names...)...), "\x00")
	for line := range slices.Chunk(listed, 3) {
		want[line[0]+": "+line[1]] = line[2]
	}

	got := map[string]string{}
	root := (*Stack)(nil).With(".", rootFile)
	for _, name := range names {
		stack := root
		if strings.HasPrefix(name, "sub/") {
			stack = root.With("sub", innerFile)
		}
		for attribute, value := range stack.Of(name) {
			if value != Unspecified {
				got[name+": "+attribute] = value
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-git +ours):\n%s", diff)
	}
}
