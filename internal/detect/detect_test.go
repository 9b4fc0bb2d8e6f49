package detect_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/previewbot/previewbot/internal/detect"
)

// tree maps paths to contents.
type tree map[string]string

func (files tree) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// propose returns the config, and the notes as lines that start with their kind.
func propose(t testing.TB, dir string, options detect.Options) (config, report string) {
	t.Helper()
	proposal, err := detect.Read(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	text, err := proposal.Text()
	if err != nil {
		t.Fatal(err)
	}
	for _, note := range proposal.Notes {
		kind := []string{"found", "alternative", "dropped", "needed"}[note.Kind]
		report += fmt.Sprintf("%s %s: %s\n", kind, note.Source, note.Text)
	}
	return string(text), report
}

type example struct {
	name    string
	files   tree
	options detect.Options
	// web is the service's settings, and rest is the config's other keys. Both are YAML.
	web, rest string
	notes     []string
}

func (e example) check(t *testing.T, files tree) {
	t.Helper()
	config, report := propose(t, files.write(t), e.options)
	var got, want any
	if err := yaml.Unmarshal([]byte(config), &got); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte("{services: {web: {"+e.web+"}}, "+e.rest+"}"), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the config (-want +got):\n%s\n%s", diff, report)
	}
	for _, note := range e.notes {
		if !strings.Contains(report, note) {
			t.Errorf("the report lacks %q:\n%s", note, report)
		}
	}
}

// run checks each example as written, and as two Windows editors save it.
func run(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			e.check(t, e.files)
			marked, wide := tree{}, tree{}
			for name, text := range e.files {
				text = strings.ReplaceAll(text, "\n", "\r\n")
				marked[name] = "\ufeff" + text
				wide[name], _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			}
			t.Run("BOM and CRLF", func(t *testing.T) { e.check(t, marked) })
			t.Run("UTF-16", func(t *testing.T) { e.check(t, wide) })
		})
	}
}

func TestLinksOutOfTheRepositoryAreNotFollowed(t *testing.T) {
	outside := tree{"Dockerfile": "FROM x\nCOPY . .\nEXPOSE 4321\n", "sample": "OUTSIDE=1\n",
		"app/package.json": `{"scripts": {"start": "node ."}}`}.write(t)
	dir := t.TempDir()
	for link, target := range map[string]string{
		"Dockerfile": filepath.Join(outside, "Dockerfile"), "web": filepath.Join(outside, "app"), "loop": ".",
		".env.example": filepath.Join("..", filepath.Base(outside), "sample"), "Procfile": "Procfile",
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	if config, report := propose(t, dir, detect.Options{}); config != "services:\n  web:\n    build: {}\n" {
		t.Errorf("got\n%s%s", config, report)
	}
}

func TestPrivateVariablesAreNotRead(t *testing.T) {
	dir := tree{"Dockerfile": "FROM x\nCOPY . .\n", ".env": "PRIVATE=1\n", ".env.local": "PRIVATE=1\n",
		"prod.env": "PRIVATE=1\n"}.write(t)
	for link, target := range map[string]string{".env.example": "between", "between": ".env"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	if config, report := propose(t, dir, detect.Options{}); strings.Contains(config+report, "PRIVATE") {
		t.Errorf("got\n%s%s", config, report)
	}
}

func TestNoCredentialIsCopied(t *testing.T) {
	config, report := propose(t, tree{
		"package.json": `{"scripts": {"start": "node ."}}`,
		".env.example": "MAIL_PASSWORD=hunter2\nMAPS_KEY=hunter2\nSESSION_SECRET=hunter2\nQUEUE=amqp://me:hunter2@mq/\n" +
			"DATABASE_URL=postgres://me:hunter2@db/shop\nSITE_URL=https://me:hunter2@shop.test\n" +
			"ODD=hunter2hunter2hunter2hunter2\n",
		"Procfile":    "web: node .\nworker: node jobs --password hunter2\nrelease: API_TOKEN=hunter2 node migrate\n",
		"app.json":    `{"env": {"PAY_TOKEN": "hunter2"}}`,
		"fly.toml":    "[env]\nADMIN_PASS = 'hunter2'\n",
		"render.yaml": "services: [{type: web, envVars: hunter2}]\n",
	}.write(t), detect.Options{})
	if strings.Contains(config+report, "hunter2") {
		t.Errorf("a credential was copied:\n%s%s", config, report)
	}
	for _, name := range []string{"MAIL_PASSWORD", "MAPS_KEY", "QUEUE", "ODD", "PAY_TOKEN", "ADMIN_PASS", "a command"} {
		if !strings.Contains(report, name) {
			t.Errorf("the report does not name %s:\n%s", name, report)
		}
	}
}

func TestBadFilesGiveNotesAndAValidConfig(t *testing.T) {
	run(t, []example{
		{name: "empty", web: "build: {}", notes: []string{"nothing to serve was recognised"}},
		{name: "broken manifest", files: tree{"package.json": "{"}, web: "build: {}",
			notes: []string{"dropped package.json: the whole file"}},
		{name: "too large", files: tree{"package.json": strings.Repeat(" ", 1<<20+1)}, web: "build: {}",
			notes: []string{"limit of 1 MiB"}},
		{name: "no FROM", files: tree{"Dockerfile": "RUN true\n"}, web: "build: {}",
			notes: []string{"needed Dockerfile: a valid Dockerfile"}},
		{name: "a part that the config refuses",
			files: tree{"Procfile": "web: ./serve\nmain: ./a\njobs: ./b\n"},
			web:   "build: {}, workers: {jobs: {command: ./b}}", notes: []string{"dropped : services.web.workers.main: "}},
	})
}

func BenchmarkRead100000Files(b *testing.B) {
	files := tree{"package.json": `{"workspaces": ["packages/*"]}`}
	for i := range 100 {
		files[fmt.Sprintf("packages/p%d/package.json", i)] = `{"scripts": {"start": "node ."}}`
	}
	for i := 0; len(files) < 100_000; i++ {
		files[fmt.Sprintf("packages/p%d/src/d%d/f%d.ts", i%100, i/100%20, i)] = ""
	}
	dir := files.write(b)
	for b.Loop() {
		if config, _ := propose(b, dir, detect.Options{}); !strings.Contains(config, "cd packages/p0 ") {
			b.Fatal(config)
		}
	}
}
