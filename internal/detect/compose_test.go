package detect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

// composeRepository writes files, given as "== path" lines each followed by the content. The repository
// is a folder of its own, so a path can start with ../ to be outside it.
func composeRepository(t *testing.T, files string) *repository {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "repo")
	for _, file := range strings.Split("\n"+files, "\n== ")[1:] {
		name, content, _ := strings.Cut(file, "\n")
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	repo, err := openRepository(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(repo.close)
	return repo
}

// renderCompose checks that a config is valid under the default limits, and returns it as text.
func renderCompose(t *testing.T, proposal *Proposal) string {
	t.Helper()
	text, err := yaml.Marshal(proposal.Config)
	if err != nil {
		t.Fatal(err)
	}
	file, err := config.Parse("preview.yaml", text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	const rules = "rules: [{repositories: [acme/*], database: 'acme-previews:us-central1:pg'}]"
	policy, err := config.ParsePolicy("policy.yaml", []byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	target := config.Target{
		Project: "acme-previews", ProjectNumber: "123456789012", Region: "us-central1", Rule: policy.Rule("acme/shop"),
		Account: "runtime@acme-previews.iam.gserviceaccount.com", SHA: strings.Repeat("a", 40), Repo: "acme/shop",
		Branch: "fix", ID: "r7_pr9", Number: 9, URLs: map[string]string{},
	}
	for name := range proposal.Config.Services {
		target.URLs[name] = "https://" + name + ".test"
	}
	if _, err := file.Render(target); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return string(text)
}

// Each fixture is a repository, then "-- config" with the expected config, and "-- notes" with a kind of
// note and part of its text on each line. Every credential in a fixture contains "hunter".
func TestComposeFixtures(t *testing.T) {
	names, _ := filepath.Glob("testdata/compose/*.txt")
	if len(names) == 0 {
		t.Fatal("no fixtures")
	}
	kinds := map[string]NoteKind{"found": Found, "alternative": Alternative, "dropped": Dropped, "needed": Needed}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			files, rest, _ := strings.Cut(string(data), "\n-- config\n")
			wantText, notes, _ := strings.Cut(rest, "\n-- notes\n")
			repo := composeRepository(t, files)
			found, deployable := findCompose(repo)
			if !deployable {
				t.Errorf("findCompose says that %q is not deployable", found)
			}
			proposal, err := readCompose(repo, found, ComposeOptions{PostgresSidecar: strings.Contains(name, "on-request")})
			if err != nil {
				t.Fatal(err)
			}
			text := renderCompose(t, proposal)
			var want, got any
			if err := yaml.Unmarshal([]byte(wantText), &want); err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal([]byte(text), &got); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("config (-want +got):\n%s", diff)
			}
			for line := range strings.Lines(notes) {
				kind, part, _ := strings.Cut(strings.TrimSpace(line), ": ")
				matches := func(note Note) bool { return note.Kind == kinds[kind] && strings.Contains(note.Text, part) }
				if !slices.ContainsFunc(proposal.Notes, matches) {
					t.Errorf("no note %q in %v", line, proposal.Notes)
				}
			}
			for _, note := range proposal.Notes {
				text += note.Text + "\n"
			}
			if strings.Contains(text, "hunter") || hasUnset(text) {
				t.Errorf("a credential or a mark was copied:\n%s", text)
			}
		})
	}
}

func TestFindCompose(t *testing.T) {
	const (
		image = "\n== Dockerfile\nFROM node\nCOPY . .\nCMD node server.js"
		built = "\nservices: {web: {build: ., ports: ['80:3000']}}"
	)
	for _, test := range []struct {
		name, files, want string
		deployable        bool
	}{
		{"none", image, "", false},
		{"plain", "== compose.yaml" + built + image, "compose.yaml", true},
		{"production first", "== compose.yaml" + built + "\n== compose.prod.yaml" + built + image, "compose.prod.yaml", true},
		{"in a folder", "== deploy/compose.yml\nservices: {web: {build: ..}}" + image, "deploy/compose.yml", true},
		{"named for development", "== docker-compose.dev.yml" + built + image, "docker-compose.dev.yml", false},
		{"only stores", "== compose.yaml\nservices: {db: {image: postgres}, ui: {image: adminer}}", "compose.yaml", false},
		{"something that the source uses", "== compose.yaml\nservices: {sso: {image: acme/sso, ports: ['80:80']}}" + image,
			"compose.yaml", false},
		{"only ready-made images", "== compose.yaml\nservices: {wiki: {image: acme/wiki, ports: ['80:80']}}",
			"compose.yaml", true},
		{"source from a mount", "== compose.yaml\nservices: {web: {build: ., volumes: ['.:/src'], ports: ['80:80']}}" +
			"\n== Dockerfile\nFROM node\nCOPY package.json .\nCMD npm start", "compose.yaml", false},
		{"only a development server", "== compose.yaml" + built + "\n== Dockerfile\nFROM node\nCOPY . .\nCMD npm run dev",
			"compose.yaml", false},
		{"broken", "== compose.yaml\nservices: [", "compose.yaml", true},
	} {
		got, deployable := findCompose(composeRepository(t, test.files))
		if got != test.want || deployable != test.deployable {
			t.Errorf("%s: got %q, %t; want %q, %t", test.name, got, deployable, test.want, test.deployable)
		}
	}
}
