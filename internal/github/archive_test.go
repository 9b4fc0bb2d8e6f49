package github

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/spec"
)

func regular(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: "top/" + name, Size: size, Mode: 0o755}
}

func tarball(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var body bytes.Buffer
	deflated := gzip.NewWriter(&body)
	out := tar.NewWriter(deflated)
	for _, header := range headers {
		headerErr := out.WriteHeader(&header)
		if _, err := out.Write(make([]byte, header.Size)); err != nil || headerErr != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := errors.Join(out.Close(), deflated.Close()); err != nil {
		t.Fatal(err)
	}
	return body.String()
}

func entriesOf(archive io.Reader) (entries []string, _ error) {
	inflated, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	for in := tar.NewReader(inflated); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, strings.TrimSpace(fmt.Sprintf("%s %o %d %s", header.Name, header.Mode, header.Size, header.Linkname)))
	}
}

func isBadSource(err error) bool {
	return fault.Is(err, fault.Refused) && fault.Of(err).Cause == fault.BadSource
}

const archiveLink = "https://codeload.test/archive?token=hush"

func linked(download http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host == "codeload.test" {
			download(w, r)
		} else {
			answer(http.StatusFound, "", "Location", archiveLink)(w, r)
		}
	}
}

func TestArchiveIsOneFolderFetchedWithoutOurToken(t *testing.T) {
	whole := tarball(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "pax_global_header", PAXRecords: map[string]string{"comment": "abc"}},
		tar.Header{Typeflag: tar.TypeDir, Name: "top/"}, tar.Header{Typeflag: tar.TypeDir, Name: "top/.web/"},
		regular(".web/caf\xe9", 3), tar.Header{Typeflag: tar.TypeSymlink, Name: "top/.web/link", Linkname: "run"}, regular(".website", 1))
	for folder, want := range map[string][]string{
		".web": {"caf\xe9 755 3", "link 0 0 run"},
		".":    {".web/ 0 0", ".web/caf\xe9 755 3", ".web/link 0 0 run", ".website 755 1"},
	} {
		c, h := clientOf(t, linked(answer(200, whole)))
		archive, err := c.Archive(t.Context(), target, preview.SourceRequest{Commit: "abc", Build: spec.Build{Context: folder}})
		if err != nil {
			t.Fatal(err)
		}
		got, err := entriesOf(archive)
		if diff := cmp.Diff(want, got); diff != "" || errors.Join(err, archive.Close()) != nil {
			t.Errorf("%s: %v (-want +got):\n%s", folder, err, diff)
		}
		if h.calls[0].Header.Get("Authorization") == "" || h.calls[1].Header.Get("Authorization") != "" {
			t.Errorf("only the first call may have a token: %v, then %v", h.calls[0].Header, h.calls[1].Header)
		}
	}
}

func TestArchiveErrorsNeverQuoteTheLink(t *testing.T) {
	for name, api := range map[string]http.HandlerFunc{
		"expired":        linked(answer(404, archiveLink)),
		"moved":          linked(answer(302, "", "Location", archiveLink)),
		"malformed":      answer(302, "", "Location", "https://codeload.test/%zz?token=hush"),
		"plain text":     answer(302, "", "Location", "http://codeload.test/?token=hush"),
		"unknown commit": answer(404, `{"message": "Not Found"}`),
	} {
		c, _ := clientOf(t, api)
		if _, err := c.Archive(t.Context(), target, preview.SourceRequest{Commit: "abc", Build: spec.Build{Context: "."}}); !fault.Is(err, fault.Transient) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestArchiveEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := clientOf(t, linked(answer(200, tarball(t, regular("a", 1)))))
		archive, err := c.Archive(t.Context(), target, preview.SourceRequest{Commit: "abc", Build: spec.Build{Context: "."}})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(archiveTimeout + time.Second)
		if _, err := io.ReadAll(archive); !isBadSource(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRepackNeverFinishesABadArchive(t *testing.T) {
	good, roomy := tarball(t, regular("web/a", 10), regular("other", 1<<16)), limits{1 << 20, 1 << 20}
	for name, test := range map[string]struct {
		archive string
		most    limits
		refused bool
	}{
		"download too large":           {good, limits{100, 1 << 20}, true},
		"too large outside the folder": {good, limits{1 << 20, 1 << 15}, true},
		"a path that leaves":           {tarball(t, regular("web/../../etc/passwd", 1)), roomy, true},
		"a device":                     {tarball(t, tar.Header{Typeflag: tar.TypeChar, Name: "top/web/null"}), roomy, true},
		"nothing in the folder":        {tarball(t, regular("other", 1)), roomy, true},
		"cut short":                    {good[:len(good)-4], roomy, false},
		"not an archive":               {"<html>", roomy, false},
	} {
		var out bytes.Buffer
		if err := repack(&out, strings.NewReader(test.archive), "web", test.most); err == nil || isBadSource(err) != test.refused {
			t.Errorf("%s: got %v", name, err)
		}
		if got, err := entriesOf(&out); err == nil {
			t.Errorf("%s: wrote a whole archive: %q", name, got)
		}
	}
}

func TestContext(t *testing.T) {
	trees := map[string]string{
		"abc": `{"path": "web", "type": "tree", "sha": "w"}, {"path": "vendor", "type": "commit", "sha": "w"}, {"path": "Dockerfile", "type": "tree", "sha": "w"}`,
		"w":   `{"path": "Dockerfile", "type": "blob", "sha": "d"}`,
	}
	c, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		answer(200, `{"tree": [`+trees[strings.TrimPrefix(r.URL.Path, "/api/v3/repositories/42/git/trees/")]+`]}`)(w, r)
	})
	const refused = "refused"
	for _, test := range []struct{ context, dockerfile, want string }{
		{"web", "", "Dockerfile"}, {".", "", ""}, {".", "web/Dockerfile", "web/Dockerfile"},
		{".", "Dockerfile", refused}, {".", "api/Dockerfile", refused}, {"vendor", "", refused}, {"web/Dockerfile", "", refused}, {"api", "", refused},
	} {
		got, err := c.BuildContext(t.Context(), target, preview.SourceRequest{Commit: "abc", Build: spec.Build{Context: test.context, Dockerfile: test.dockerfile}})
		if isBadSource(err) {
			got.Dockerfile, err = refused, nil
		}
		if err != nil || got.Dockerfile != test.want {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestChangedFilesAreCompleteOnlyIfAllWereListed(t *testing.T) {
	for changed, want := range map[int]bool{1: true, 2: false, maxPullFiles: false} {
		c, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/files") {
				fmt.Fprint(w, `[{"filename": "new", "previous_filename": "old"}]`)
			} else {
				fmt.Fprintf(w, `{"changed_files": %d}`, changed)
			}
		})
		paths, complete, err := c.ChangedFiles(t.Context(), target)
		if err != nil || complete != want || complete && !cmp.Equal(paths, []string{"new", "old"}) {
			t.Errorf("%d changed: got %q, %t, %v", changed, paths, complete, err)
		}
	}
}
