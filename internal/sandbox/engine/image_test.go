package engine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/test/containers"
)

func TestPodmanIgnoresWhatBuildKitWould(t *testing.T) {
	e, err := Find(t.Context(), Podman, containers.New(t).Env)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name, content string) {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("dockerfile/Dockerfile", "FROM "+containers.Busybox+"\nCOPY . /files\nRUN echo has $(ls /files)\n")
	for _, name := range []string{"a", "b", "c"} {
		write("context/"+name, "")
	}
	// Each step adds one ignore file, and keeps the files of the earlier steps.
	for _, step := range []struct{ file, ignores, want string }{
		{"context/.containerignore", "a", "has a b c"},
		{"context/.dockerignore", "\uFEFFb\r\n", "has a c"},
		{"dockerfile/Dockerfile.dockerignore", "c", "has a b"},
	} {
		write(step.file, step.ignores)
		var lines []string
		_, err := e.Build(t.Context(), Build{
			Dir: dir, Context: "context", Dockerfile: "dockerfile/Dockerfile",
			Log: func(line string) { lines = append(lines, line) },
		})
		if err != nil || !slices.Contains(lines, step.want) {
			t.Errorf("with %s, want %q (%v):\n%s", step.file, step.want, err, strings.Join(lines, "\n"))
		}
	}
}
