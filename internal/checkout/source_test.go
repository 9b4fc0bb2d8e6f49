package checkout

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/spec"
)

// describeEntry keeps of a mode what git does.
func describeEntry(mode fs.FileMode, content string) string {
	return fmt.Sprintf("%s %s", mode&(fs.ModeType|0o100), content)
}

func unpackAll(archive io.ReadCloser, err error) (map[string]string, error) {
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	inflated, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	for entries, in := map[string]string{}, tar.NewReader(inflated); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(in)
		if err != nil {
			return nil, err
		}
		entries[path.Clean(header.Name)] = describeEntry(header.FileInfo().Mode(), header.Linkname+string(content))
	}
}

// canned gives one listing and one tarball, whether or not they agree. A blob's
// content is its id.
type canned struct {
	Remote
	entries []Entry
	tarball string
}

func (c canned) Tree(context.Context, string, bool) (Listing, error) {
	return Listing{Tree: c.entries}, nil
}

func (c canned) Blob(_ context.Context, id string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(id)), nil
}

func (c canned) Tarball(context.Context, string) (io.ReadCloser, int64, error) {
	return io.NopCloser(strings.NewReader(c.tarball)), -1, nil
}

var wholeRepository = image.SourceRequest{Commit: "abc", Build: spec.Build{Context: "."}}

func file(name string) Entry { return Entry{Path: name, Mode: "100644", SHA: "blob", Size: 4} }

func regular(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: "top/" + name, Size: size}
}

func tarball(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var body bytes.Buffer
	deflated := gzip.NewWriter(&body)
	out := tar.NewWriter(deflated)
	for _, header := range headers {
		headerErr := out.WriteHeader(&header)
		if _, err := out.Write(bytes.Repeat([]byte("t"), int(header.Size))); err != nil || headerErr != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := errors.Join(out.Close(), deflated.Close()); err != nil {
		t.Fatal(err)
	}
	return body.String()
}

func TestOnlyListedPathsAreTakenFromTheTarball(t *testing.T) {
	remote := canned{
		entries: []Entry{file("a"), file("b"), {Path: "link", Mode: modeSymlink}},
		tarball: tarball(t, regular("a", 1), regular("a", 2), regular("../../etc/passwd", 1),
			tar.Header{Typeflag: tar.TypeChar, Name: "top/b"},
			tar.Header{Typeflag: tar.TypeSymlink, Name: "top/link", Linkname: "/etc"}, regular("link/passwd", 1)),
	}
	want := map[string]string{
		"context": describeEntry(fs.ModeDir|0o755, ""), "context/link": describeEntry(fs.ModeSymlink|0o777, "/etc"),
		"context/a": describeEntry(0, "t"), "context/b": describeEntry(0, "blob"),
	}
	got, err := unpackAll(Archive(t.Context(), remote, wholeRepository))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

// The released version stored keys that were made from this fingerprint.
func TestAPlainContextKeepsItsFingerprint(t *testing.T) {
	remote := canned{entries: []Entry{file("Dockerfile"), {Path: "src", Mode: modeFolder, SHA: "tree"}, file("src/a")}}
	want := fmt.Sprintf("%x", sha256.Sum256([]byte("100644 blob Dockerfile\x00040000 tree src\x00")))
	if got, err := Describe(t.Context(), remote, wholeRepository); err != nil || got.Fingerprint != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestATreeThatGitCannotCheckOutIsRefused(t *testing.T) {
	link, folder := Entry{Path: "a", Mode: modeSymlink}, Entry{Path: "a", Mode: modeFolder}
	for name, entries := range map[string][]Entry{
		"parent":           {{Path: "..", Mode: modeFolder}, file("../a")},
		"absolute":         {file("/a")},
		"through a link":   {link, file("a/b")},
		"link and folder":  {link, folder, file("a/b")},
		"git's own folder": {{Path: ".GIT", Mode: modeFolder}, file(".GIT/config")},
		"too long":         {file(strings.Repeat("a", 5000))},
		"no files":         {},
	} {
		if _, err := Describe(t.Context(), canned{entries: entries}, wholeRepository); !isBadSource(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestABadSourceNeverEndsAsAWholeArchive(t *testing.T) {
	good := tarball(t, regular("a", 10), regular("unlisted", 1<<16))
	for name, test := range map[string]struct {
		tarball string
		tighten func(*limits)
		refused bool
	}{
		"download too large":           {good, func(l *limits) { l.downloaded.limit = 100 }, true},
		"too large outside the folder": {good, func(l *limits) { l.unpacked.limit = 1 << 15 }, true},
		"too many entries":             {good, func(l *limits) { l.entries.limit = 0 }, true},
		"cut short":                    {good[:len(good)-4], func(*limits) {}, false},
		"not an archive":               {"<html>", func(*limits) {}, false},
	} {
		c := newCheckout(canned{entries: []Entry{file("a")}, tarball: test.tarball}, wholeRepository)
		test.tighten(&c.limits)
		if _, err := unpackAll(c.archive(t.Context())); err == nil || isBadSource(err) != test.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestArchiveEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := canned{entries: []Entry{file("a")}, tarball: tarball(t, regular("a", 1))}
		archive, err := Archive(t.Context(), remote, wholeRepository)
		time.Sleep(timeout + time.Second)
		if _, err := unpackAll(archive, err); !isBadSource(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRepositoryAt(t *testing.T) {
	holder := url.URL{Scheme: "https", Host: "github.com", Path: "/acme/shop"}
	for address, want := range map[string]string{
		"https://github.com/acme/lib":               "acme/lib",
		"https://me:secret@GitHub.com/acme/lib.git": "acme/lib",
		"https://www.github.com/acme/lib.js.git/":   "acme/lib.js",
		"ssh://git@ssh.github.com:443/acme/lib.git": "acme/lib",
		"git://github.com/acme/.github":             "acme/.github",
		"git@github.com:acme/lib.git":               "acme/lib",
		"github.com:/acme/lib":                      "acme/lib",
		"../lib.git":                                "acme/lib",
		"../../other/lib":                           "other/lib",
		"../../../gitlab.com/lib":                   "",
		"./lib":                                     "",
		"https://github.com.evil.test/acme/lib":     "",
		"https://github.com@evil.test/acme/lib":     "",
		"git@gitlab.com:acme/lib":                   "",
		"file://github.com/acme/lib":                "",
		"acme/lib":                                  "",
		"git@github.com:acme/..":                    "",
		"git@github.com:acme/lib?x=1":               "",
		"https://github.com/acme/lib/../../a/b":     "",
	} {
		if got, ok := repositoryAt(address, holder); ok != (want != "") || ok && got != want {
			t.Errorf("%s: got %q, %t", address, got, ok)
		}
	}
}
