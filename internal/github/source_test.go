package github

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
	"github.com/previewbot/previewbot/internal/spec"
)

type (
	files   = fakegithub.Files
	entries = map[string]fakegithub.Entry
)

// sources is a client, and a stand-in that has the private repository acme/shop.
type sources struct {
	t      *testing.T
	client *Client
	server *fakegithub.Server
	tap    *wire.Tap
	acme   *fakegithub.Installation
	shop   *fakegithub.Repo
	// request is sent with each commit.
	request image.SourceRequest
}

func newSources(t *testing.T) *sources {
	t.Helper()
	key, err := jwt.ParseRSAPrivateKeyFromPEM(testKey())
	if err != nil {
		t.Fatal(err)
	}
	s := &sources{t: t, tap: wire.NewTap()}
	if s.server, err = fakegithub.Start(t.Context(), fakegithub.App{ID: 7, Key: &key.PublicKey}, s.tap); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.server.Close() })
	s.acme = s.server.Install("acme")
	s.shop = s.acme.AddRepo("shop")
	s.shop.MakePrivate()
	if s.client, err = New(Options{App: 7, Key: testKey(), APIURL: s.server.URL(), WritesPerMinute: 60}); err != nil {
		t.Fatal(err)
	}
	s.request = image.SourceRequest{Repository: "acme/shop", Build: spec.Build{Context: "."}}
	s.request.Submodules = []string{"acme/*"}
	return s
}

func (s *sources) at() ledger.Target {
	return ledger.Target{Key: ledger.Key{Repo: s.shop.ID(), Number: 1}, Installation: s.acme.ID()}
}

// ageToken makes the token old enough for a refusal to count.
func (s *sources) ageToken() {
	if _, err := s.client.token(s.t.Context(), s.acme.ID()); err != nil {
		s.t.Fatal(err)
	}
	s.client.session(s.acme.ID()).signed = time.Now().Add(-2 * freshToken)
}

func (s *sources) describe(tree entries) (image.BuildContext, error) {
	s.request.Commit = s.shop.CommitTree(tree)
	return s.client.BuildContext(s.t.Context(), s.at(), s.request)
}

// fetch returns the archive's files and links, as the manager would get them.
func (s *sources) fetch(tree entries) (entries, error) {
	found, err := s.describe(tree)
	if err != nil {
		return nil, err
	}
	request := s.request
	request.Build.Dockerfile = found.Dockerfile
	archive, err := s.client.Archive(s.t.Context(), s.at(), request)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	inflated, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	got := entries{}
	for in := tar.NewReader(inflated); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return got, nil
		}
		content, readErr := io.ReadAll(in)
		switch {
		case err != nil || readErr != nil:
			return nil, errors.Join(err, readErr)
		case header.Typeflag == tar.TypeSymlink:
			got[header.Name] = link(header.Linkname)
		case header.Typeflag == tar.TypeReg:
			got[header.Name] = fakegithub.Entry{Content: string(content), Executable: header.Mode == 0o755}
		}
	}
}

func (s *sources) check(tree, want entries) {
	s.t.Helper()
	got, err := s.fetch(tree)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		s.t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

// checkError also checks that the message has no credential.
func (s *sources) checkError(err error, refused bool, words ...string) {
	s.t.Helper()
	if err == nil {
		s.t.Fatalf("no error, want one with %q", words)
	}
	e := fault.Of(err)
	lasting := e.Kind == fault.Refused && e.Cause == fault.BadSource
	passing := e.Kind == fault.Transient || e.Kind == fault.Throttled
	if refused && !lasting || !refused && !passing {
		s.t.Errorf("kind %d, cause %q: %v", e.Kind, e.Cause, err)
	}
	for _, word := range words {
		if !strings.Contains(e.Message, word) {
			s.t.Errorf("%q lacks %q", e.Message, word)
		}
	}
	for _, secret := range append(s.server.Credentials(), "fake-credential") {
		if strings.Contains(err.Error(), secret) {
			s.t.Errorf("a credential is in %q", err)
		}
	}
}

func text(content string) fakegithub.Entry { return fakegithub.Entry{Content: content} }
func link(target string) fakegithub.Entry  { return fakegithub.Entry{Content: target, Symlink: true} }
func gitlink(sha string) fakegithub.Entry  { return fakegithub.Entry{Content: sha, Submodule: true} }

func gitmodules(path, url string) fakegithub.Entry {
	return text(fmt.Sprintf("[submodule \"one\"]\n\tpath = %s\n\turl = %s\n", path, url))
}

func TestAPlainSourceTakesFewCalls(t *testing.T) {
	s := newSources(t)
	s.request.Build.Context = ".web"
	s.check(
		files{".web/Dockerfile": "FROM a", ".web/bin/deep/run": "#!", ".website": "other"}.Entries(),
		files{
			"context/Dockerfile": "FROM a", "context/bin/deep/run": "#!", "dockerfile/Dockerfile": "FROM a",
		}.Entries())
	calls := s.tap.Where(func(c wire.Call) bool { return c.Op != fakegithub.CreateToken })
	if len(calls) != 7 {
		t.Errorf("want two trees twice, the link, the download and the Dockerfile, got %v", calls)
	}
}

func TestExportAttributesAreUndone(t *testing.T) {
	for _, listed := range []int{0, 2} {
		s := newSources(t)
		s.server.Switch(func(s *fakegithub.Switches) { s.MaxTreeEntries = listed })
		s.request.Build.Context = "api"
		big := strings.Repeat("x", 1<<20)
		want := files{
			"context/version": "$Format:%H$", "context/caf\xe9/\xff": "kept", "context/tests/big": big,
		}.Entries()
		want["context/tests/link"] = link("../version")
		for i := range 20 {
			want[fmt.Sprintf("context/tests/%d/run", i)] = fakegithub.Entry{Content: fmt.Sprint(i), Executable: true}
		}
		if listed > 0 {
			want["context/empty"] = text("")
		}
		tree := entries{".gitattributes": text("\uFEFF/api/tests export-ignore\r\nversion export-subst\r\n")}
		for name, entry := range want {
			tree["api"+strings.TrimPrefix(name, "context")] = entry
		}
		s.check(tree, want)
		if blobs := len(s.tap.Calls(fakegithub.GetBlob)); blobs != 24 {
			t.Errorf("%d blobs were read, want the attributes and the 23 paths that they mark", blobs)
		}
	}
}

func TestTooManyIgnoredFilesAreRefusedBeforeTheyAreRead(t *testing.T) {
	s := newSources(t)
	tree := entries{".gitattributes": text("docs export-ignore")}
	for i := range 801 {
		tree[fmt.Sprint("docs/", i)] = text("page")
	}
	_, err := s.fetch(tree)
	s.checkError(err, true, `"docs/`, "800", "export-ignore")
	if blobs := len(s.tap.Calls(fakegithub.GetBlob)); blobs != 1 {
		t.Errorf("%d blobs were read", blobs)
	}
}

const trackBinaries = "*.bin filter=lfs diff=lfs merge=lfs -text\nhidden.bin export-ignore\n"

func TestLFSFilesAreFetched(t *testing.T) {
	s := newSources(t)
	big, fixture := strings.Repeat("y", 1<<20), fakegithub.LFSPointer("never pushed")
	want := files{
		"context/.gitattributes": trackBinaries, "context/pointer.txt": fixture, "context/plain.bin": "not a pointer",
		"context/.lfsconfig": "[lfs]\nurl = " + s.server.URL() + "/acme/shop.git/info/lfs\n",
	}
	tree := entries{}
	for name, content := range want {
		tree[strings.TrimPrefix(name, "context/")] = text(content)
	}
	stored := files{"big.bin": big, "copy.bin": big, "hidden.bin": "hidden", "empty.bin": ""}
	for i := range 120 {
		stored[fmt.Sprintf("many/%d.bin", i)] = fmt.Sprint(i)
	}
	for name, content := range stored {
		tree[name], want["context/"+name] = text(s.shop.PushLFS(content)), content
	}
	s.check(tree, want.Entries())
}

func TestLFSFailures(t *testing.T) {
	reply := func(status int, body string) *wire.Reply { return &wire.Reply{Status: status, Body: []byte(body)} }
	batch, download := fakegithub.BatchLFSObjects, fakegithub.DownloadLFSObject
	pointer := fakegithub.LFSPointer("weights")
	for name, test := range map[string]struct {
		files   files
		fault   wire.Fault
		refused bool
		words   string
	}{
		"never pushed": {
			files: files{"a.bin": fakegithub.LFSPointer("other")}, refused: true, words: "does not exist",
		},
		"malformed": {files: files{"a.bin": pointer[:60]}, refused: true, words: "malformed"},
		"too large": {files: files{"a.bin": pointer[:len(pointer)-1] + "000000000\n"}, refused: true, words: "MiB"},
		"other server": {
			files: files{".lfsconfig": "[lfs]\nURL=https://u:fake-credential@lfs.test"}, refused: true, words: "lfsconfig",
		},
		"other bytes": {
			fault: wire.Fault{Op: download, Refuse: reply(200, "WEIGHTS")}, refused: true, words: "SHA-256",
		},
		"fewer bytes": {fault: wire.Fault{Op: download, Refuse: reply(200, "w")}, refused: true, words: "size"},
		"over quota": {
			fault: wire.Fault{Op: batch, Refuse: fakegithub.Refusal(403, "budget")}, refused: true, words: "budget",
		},
		"batch is down": {fault: wire.Fault{Op: batch, Refuse: reply(503, "")}},
		"rate limit":    {fault: wire.Fault{Op: batch, Refuse: fakegithub.RateLimited(403, time.Minute)}},
		"link expired":  {fault: wire.Fault{Op: download, Refuse: reply(403, "fake-credential")}},
		"cut off":       {fault: wire.Fault{Op: download, LoseReply: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSources(t)
			s.ageToken()
			s.tap.Inject(test.fault)
			tree := entries{".gitattributes": text(trackBinaries), "a.bin": text(s.shop.PushLFS("weights"))}
			for name, content := range test.files {
				tree[name] = text(content)
			}
			_, err := s.fetch(tree)
			s.checkError(err, test.refused, test.words)
			if test.refused {
				s.checkError(err, true, `"a.bin"`)
			}
		})
	}
}

func TestNestedSubmodulesAreFetched(t *testing.T) {
	s := newSources(t)
	icons := s.server.Install("other").AddRepo("icons")
	inner := icons.Commit(files{"a.bin": fakegithub.LFSPointer("not tracked here")})
	lib := s.acme.AddRepo("lib")
	lib.MakePrivate()
	modules := gitmodules("web/icons", "git@127.0.0.1:Other/icons.git")
	middle := lib.CommitTree(entries{
		".gitmodules": modules, ".gitattributes": text(trackBinaries), "web/icons": gitlink(inner),
		"web/hidden.bin": text(lib.PushLFS("model")),
	})
	tree := entries{
		".gitmodules": text("\uFEFF; saved on Windows\r\n[submodule \"a/b.c\"]\r\n\tPath = api/lib\r\n" +
			"\turl = \"../lib.git\" # private\r\n\tshallow\r\n"),
		"api/lib": gitlink(middle), "outside": gitlink("0123"),
	}
	s.request.Submodules = []string{"acme/lib", "other/**"}
	s.request.Build.Context = "api"
	s.check(tree, files{
		"context/lib/.gitmodules": modules.Content, "context/lib/.gitattributes": trackBinaries,
		"context/lib/web/hidden.bin": "model", "context/lib/web/icons/a.bin": fakegithub.LFSPointer("not tracked here"),
	}.Entries())
	s.request.Build.Context = "api/lib/web"
	s.check(tree, files{
		"context/hidden.bin": "model", "context/icons/a.bin": fakegithub.LFSPointer("not tracked here"),
	}.Entries())
}

func TestSubmodulesAreRefusedBeforeAnImageCanBeReused(t *testing.T) {
	s := newSources(t)
	lib, moved := s.acme.AddRepo("lib"), s.acme.AddRepo("moved")
	moved.Rename("vault")
	s.server.Install("other").AddRepo("secret").MakePrivate()
	commit := lib.Commit(files{"a": "a"})
	for name, test := range map[string]struct {
		modules fakegithub.Entry
		commit  string
		allowed []string
		fork    bool
		words   string
	}{
		"no policy":     {modules: gitmodules("lib", "../lib"), words: "`submodules`"},
		"other pattern": {modules: gitmodules("lib", "../lib"), allowed: []string{"acme/li"}, words: "`submodules`"},
		"fork":          {modules: gitmodules("lib", "../lib"), allowed: []string{"**"}, fork: true, words: "fork"},
		"renamed":       {modules: gitmodules("lib", "../moved"), allowed: []string{"acme/m*"}, words: "acme/vault"},
		"private": {
			modules: gitmodules("lib", "../../other/secret"), allowed: []string{"**"}, words: "cannot read",
		},
		"missing commit": {
			modules: gitmodules("lib", "../lib"), commit: "0123", allowed: []string{"**"}, words: "push",
		},
		"other host": {modules: gitmodules("lib", "https://u:fake-credential@git.test/acme/lib"), words: "no other server"},
		"no URL":     {modules: gitmodules("elsewhere", "../lib"), words: "no URL"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t, s.request.Submodules, s.request.Fork = t, test.allowed, test.fork
			if test.commit == "" {
				test.commit = commit
			}
			s.ageToken()
			_, err := s.describe(entries{".gitmodules": test.modules, "lib": gitlink(test.commit)})
			s.checkError(err, true, `"lib"`, test.words)
		})
	}
}

func TestAFreshTokenIsNotBelievedAboutASubmodule(t *testing.T) {
	s := newSources(t)
	_, err := s.describe(entries{".gitmodules": gitmodules("lib", "../absent"), "lib": gitlink("0123")})
	s.checkError(err, false)
}

func TestSubmodulesOfTheRepositoryItself(t *testing.T) {
	s := newSources(t)
	s.request.Fork, s.request.Submodules = true, nil
	tree := entries{"a": text("a")}
	for depth := 1; depth <= 6; depth++ {
		tree = entries{".gitmodules": gitmodules("x", "./"), "x": gitlink(s.shop.CommitTree(tree))}
		if _, err := s.fetch(tree); depth == 6 {
			s.checkError(err, true, "over 5 deep")
		} else if err != nil {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

func TestDockerfileChoice(t *testing.T) {
	s := newSources(t)
	chosen := text("chosen")
	for name, test := range map[string]struct {
		tree          entries
		build         spec.Build
		want, refusal string
	}{
		"usual first": {tree: entries{"api/Dockerfile": chosen, "api/dockerfile": text("")}, want: "Dockerfile"},
		"lower case":  {tree: entries{"api/dockerfile": chosen, "api/Containerfile": text("")}, want: "dockerfile"},
		"Containerfile": {
			tree: entries{"api/Containerfile": chosen, "api/Dockerfile/a": text("")}, want: "Containerfile",
		},
		"buildpacks": {tree: entries{"Dockerfile": chosen}},
		"outside":    {tree: entries{"D": chosen}, build: spec.Build{Dockerfile: "../D"}, want: "../D"},
		"links": {want: "Dockerfile", tree: entries{
			"api/Dockerfile": link("../ops/next"), "ops": link("a/b/"), "a/b/next": link("../real"), "a/real": chosen,
		}},
		"dangling": {tree: entries{"api/Dockerfile": link("gone")}, refusal: `"api/Dockerfile" points to "gone"`},
		"escaping": {
			tree: entries{"api/Dockerfile": link("../../D"), "D": chosen}, refusal: "not in the repository",
		},
		"absolute":    {tree: entries{"api/Dockerfile": link("/main.go")}, refusal: "not in the repository"},
		"loop":        {tree: entries{"api/Dockerfile": link("Dockerfile")}, refusal: "loop"},
		"to a folder": {tree: entries{"api/Dockerfile": link(".")}, refusal: "not a file"},
		"named": {
			tree: entries{"api/Dockerfile": chosen}, build: spec.Build{Dockerfile: "a/D"}, refusal: `"api/a/D"`,
		},
		"target": {tree: entries{}, build: spec.Build{Target: "release"}, refusal: `"release"`},
	} {
		t.Run(name, func(t *testing.T) {
			test.tree["api/main.go"], test.build.Context = text("main"), "api"
			s.t, s.request.Build = t, test.build
			found, err := s.describe(test.tree)
			if test.refusal != "" {
				s.checkError(err, true, test.refusal)
				return
			}
			got, err := s.fetch(test.tree)
			isChosen := got[spec.SourceDockerfile] == chosen
			if err != nil || found.Dockerfile != test.want || isChosen != (test.want != "") {
				t.Errorf("chose %q and archived %v, %v", found.Dockerfile, got, err)
			}
		})
	}
}

func TestAContextMustBeAFolder(t *testing.T) {
	s := newSources(t)
	for _, s.request.Build.Context = range []string{"absent", "web/main.go", "web/main.go/a"} {
		_, err := s.describe(files{"web/main.go": ""}.Entries())
		s.checkError(err, true, "not a folder")
	}
}

func TestFingerprintCoversWhatShapesTheSource(t *testing.T) {
	s := newSources(t)
	s.request.Build = spec.Build{Context: "apps/api", Dockerfile: "../../ops/Dockerfile"}
	lib := s.acme.AddRepo("lib")
	first, second := lib.Commit(files{"a": "1"}), lib.Commit(files{"a": "2"})
	modules := gitmodules("apps/api/lib", "../lib")
	fingerprint := func(change entries) string {
		tree := entries{
			".gitattributes": text("tests export-ignore"), ".gitmodules": modules, "apps/api/lib": gitlink(first),
			"apps/api/src/main.go": text("main"), "ops/Dockerfile": link("real"), "ops/real": text("FROM a"),
		}
		for name, entry := range change {
			tree[name] = entry
		}
		found, err := s.describe(tree)
		if err != nil {
			t.Fatal(err)
		}
		return found.Fingerprint
	}
	before := fingerprint(nil)
	for _, change := range []entries{
		{".gitattributes": text("")}, {"apps/.gitattributes": text("* filter=lfs")}, {".lfsconfig": text("[lfs]")},
		{".gitmodules": text(modules.Content + "update = none\n")}, {"apps/api/lib": gitlink(second)},
		{"ops/real": text("FROM b")}, {"ops/Dockerfile.dockerignore": text("src")},
		{"apps/api/src/main.go": {Content: "main", Executable: true}},
	} {
		if fingerprint(change) == before {
			t.Errorf("%v keeps the fingerprint", change)
		}
	}
	for _, change := range []entries{
		{"README.md": text("new")}, {"apps/web/.gitattributes": text("* -text")}, {"ops/other": text("")},
		{".gitmodules": text(modules.Content + "[submodule \"two\"]\npath = two\nurl = ../two\n")},
	} {
		if fingerprint(change) != before {
			t.Errorf("%v changes the fingerprint", change)
		}
	}
}

func TestArchiveErrorsNeverQuoteTheLink(t *testing.T) {
	redirect := func(to string) *wire.Reply {
		return &wire.Reply{Status: http.StatusFound, Header: http.Header{"Location": {to}}}
	}
	for name, trouble := range map[string]wire.Fault{
		"expired":        {Op: fakegithub.DownloadArchive, Refuse: fakegithub.Refusal(404, "fake-credential")},
		"moved":          {Op: fakegithub.DownloadArchive, Refuse: redirect("/?token=fake-credential")},
		"cut off":        {Op: fakegithub.DownloadArchive, LoseReply: true},
		"malformed":      {Op: fakegithub.GetArchiveLink, Refuse: redirect("http://127.0.0.1/%zz?token=fake-credential")},
		"other scheme":   {Op: fakegithub.GetArchiveLink, Refuse: redirect("ftp://127.0.0.1/?token=fake-credential")},
		"unknown commit": {Op: fakegithub.GetArchiveLink, Refuse: fakegithub.Refusal(404, "Not Found")},
		"unknown tree":   {Op: fakegithub.GetTree, Refuse: fakegithub.Refusal(404, "Not Found")},
		"refused blob":   {Op: fakegithub.GetBlob, Refuse: fakegithub.Refusal(403, "Forbidden")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSources(t)
			s.tap.Inject(trouble)
			_, err := s.fetch(files{"Dockerfile": "FROM a"}.Entries())
			s.checkError(err, false)
		})
	}
}

func TestAPlainTextLinkIsNotFollowed(t *testing.T) {
	c, h := clientOf(t, answer(302, "", "Location", "http://codeload.test/?token=fake-credential"))
	_, _, err := remote{client: c, at: target}.Tarball(t.Context(), "abc")
	if !fault.Is(err, fault.Transient) || strings.Contains(err.Error(), "fake-credential") || len(h.calls) != 1 {
		t.Errorf("got %v after %d calls", err, len(h.calls))
	}
}
