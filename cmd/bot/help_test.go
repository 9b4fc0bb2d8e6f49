package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestMain runs the test binary as the bot when it is started under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "bot" {
		main()
		return
	}
	os.Exit(m.Run())
}

// inBash runs a script in dir, with bot on the PATH.
func inBash(t *testing.T, dir, script string) (out, errs string, code int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.Symlink(self, filepath.Join(bin, "bot")); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	bash := exec.CommandContext(t.Context(), "bash", "-c", script)
	bash.Dir, bash.Stdout, bash.Stderr = dir, &stdout, &stderr
	bash.Env = []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "GOCOVERDIR=" + bin}
	if err := bash.Run(); bash.ProcessState == nil {
		t.Fatal(err)
	}
	return stdout.String(), stderr.String(), bash.ProcessState.ExitCode()
}

func TestHelpAndVersionHaveTwoSpellings(t *testing.T) {
	for _, c := range []struct{ one, other, want string }{
		{"--version", "version", "bot "},
		{"help", "--help", "Usage: bot <command>"},
		{"help plan", "plan --help", "Usage: bot plan"},
		{"help database template", "database template --help", "Usage: bot database template"},
	} {
		got, errs, code := inBash(t, ".", "bot "+c.one)
		same, _, _ := inBash(t, ".", "bot "+c.other)
		if code != 0 || got != same || !strings.HasPrefix(got, c.want) {
			t.Errorf("bot %s exited %d with\n%s%s\nand bot %s printed\n%s", c.one, code, got, errs, c.other, same)
		}
	}
	if _, errs, code := inBash(t, ".", "bot help plam"); code == 0 || !strings.Contains(errs, `"plan"`) {
		t.Errorf("help for a misspelt command exited %d with %q", code, errs)
	}
}

func TestBashCompletesCommandsFlagsAndValues(t *testing.T) {
	for line, want := range map[string][]string{
		"bot de":                {"demo", "destroy"},
		"bot plan --p":          {"--policy", "--project", "--public"},
		"bot database t":        {"template"},
		"bot help sw":           {"sweep"},
		"bot try --engine p":    {"podman"},
		"bot completion f":      {"fish"},
		"bot plan some/file.ya": nil, // The shell then completes file names.
	} {
		// Call the command that the script registered, as bash does at a tab.
		out, errs, _ := inBash(t, ".", `eval "$(bot completion bash)"
[[ $(complete -p bot) =~ -C\ \'?([a-z]+) ]] && COMP_LINE='`+line+`' "${BASH_REMATCH[1]}"`)
		if got := slices.Sorted(strings.FieldsSeq(out)); !slices.Equal(got, want) || errs != "" {
			t.Errorf("%q gives %q and %q, want %q", line, got, errs, want)
		}
	}
}
