package try

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	args = append([]string{"-C", dir, "-c", "user.name=A", "-c", "user.email=a@example.com"}, args...)
	if out, err := exec.Command("git", args...).CombinedOutput(); err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

func TestACheckoutGivesWhatGitHubWouldHave(t *testing.T) {
	dir := folder(t, map[string]string{
		".gitignore": "*.log\n", "edited": "old", "deleted": "", "run.sh": "", "debug.log": "", "kept.log": "",
		"lib/code": "", "lib/.gitignore": "out\n", "lib/out": "", "secrets.env": "a=b",
	})
	must(t, os.Chmod(filepath.Join(dir, "run.sh"), 0o700))
	must(t, os.Symlink("lib", filepath.Join(dir, "link")))
	for _, checkout := range []string{filepath.Join(dir, "lib"), dir} {
		git(t, checkout, "init")
		git(t, checkout, "add", ".")
		git(t, checkout, "commit", "--message=First")
	}
	git(t, dir, "add", "--force", "kept.log")
	must(t, os.Remove(filepath.Join(dir, "deleted")))
	must(t, os.WriteFile(filepath.Join(dir, "edited"), []byte("new"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "é new"), nil, 0o600))

	got, err := readTree(t.Context(), dir, filepath.Join(dir, "secrets.env"))
	must(t, err)
	want := tree{
		".gitignore": {Content: "*.log\n"}, "edited": {Content: "new"}, "run.sh": {Executable: true}, "kept.log": {},
		"lib/code": {}, "lib/.gitignore": {Content: "out\n"}, "link": {Content: "lib", Symlink: true}, "é new": {},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestASubmoduleThatIsNotCheckedOutIsNamed(t *testing.T) {
	dir := folder(t, map[string]string{".gitmodules": "", "present/code": "", "plain/code": ""})
	must(t, os.Mkdir(filepath.Join(dir, "absent"), 0o700))
	git(t, dir, "init")
	git(t, filepath.Join(dir, "present"), "init")
	for _, name := range []string{"absent", "present"} {
		git(t, dir, "update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+","+name)
	}
	got, err := absentSubmodules(t.Context(), dir)
	if err != nil || !slices.Equal(got, []string{"absent"}) {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestAPlainFolderGivesEveryFileUpToTheLimit(t *testing.T) {
	dir := folder(t, map[string]string{".gitignore": "*.log\n", "a/debug.log": "", "a/.git/config": ""})
	got, err := readTree(t.Context(), dir, "")
	must(t, err)
	if names := slices.Sorted(maps.Keys(got)); !slices.Equal(names, []string{".gitignore", "a/debug.log"}) {
		t.Errorf("got %q", names)
	}
	must(t, os.Truncate(filepath.Join(dir, "a/debug.log"), maxTreeBytes))
	if _, err := readTree(t.Context(), dir, ""); err == nil || !strings.Contains(err.Error(), "256 MiB") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestASecretsFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# Local values\n\na = x=y #1\nb='two\\n'\nc=\"3\\n4\"\nd=\ne=file\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := "\xff\xfe" + strings.Join(strings.Split(windows, ""), "\x00") + "\x00"
	want := map[string]string{"a": "x=y #1", "b": `two\n`, "c": "3\n4", "d": "", "e": "flag"}
	for _, text := range []string{clean, "\ufeff" + windows, utf16} {
		got, err := readSecrets(filepath.Join(folder(t, map[string]string{"s": text}), "s"), []string{"e=flag"})
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %q (%v)", text, got, err)
		}
	}
}

func TestABadSecretIsLocatedAndNotRepeated(t *testing.T) {
	for _, line := range []string{"hunter2", "a=\"hunter2", "a='hunter2", "hunter2!=a"} {
		_, err := readSecrets(filepath.Join(folder(t, map[string]string{"s": "\n" + line}), "s"), nil)
		if err == nil || !strings.Contains(err.Error(), "s:2:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", line, err)
		}
	}
	_, err := readSecrets("", []string{"a=b", "hunter2"})
	if err == nil || !strings.Contains(err.Error(), "number 2") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a flag with no name gives %v", err)
	}
}
