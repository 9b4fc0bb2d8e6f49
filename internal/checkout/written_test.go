package checkout

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/preview/component/image"
	"github.com/previewbot/previewbot/internal/spec"
)

// blobs returns a repository of one flat listing, given as pairs of a path and its content. No content means a folder.
func blobs(t *testing.T, pairs ...string) canned {
	remote := canned{tarball: tarball(t)}
	for pair := range slices.Chunk(pairs, 2) {
		entry := Entry{Path: pair[0], Mode: "100644", SHA: pair[1], Size: int64(len(pair[1]))}
		if pair[1] == "" {
			entry.Mode = modeFolder
		}
		remote.entries = append(remote.entries, entry)
	}
	return remote
}

func staticRequest(site spec.Static) image.SourceRequest {
	return image.SourceRequest{Commit: "abc", Build: spec.Build{Context: ".", Static: &site}}
}

func filesRequest(source string) image.SourceRequest {
	files := []spec.RepositoryFile{{Path: "/etc/a", Source: source}, {Path: "/etc/b", Source: source}}
	return image.SourceRequest{Commit: "abc", Build: spec.Build{Context: ".", Base: "nginx", Files: files}}
}

func TestAWrittenDockerfileIsPackedWithOnlyItsFiles(t *testing.T) {
	remote := blobs(t, ".env", "secret", ".github", "", ".github/preview.yaml", "config", "Dockerfile", "FROM own",
		"a", "", "a/.env.local", "secret", "index.html", "home")
	flat := blobs(t, "a.conf", "conf", "other", "text")
	for _, test := range []struct {
		remote      canned
		request     image.SourceRequest
		from, files string
	}{
		{remote, staticRequest(spec.Static{Output: "."}), "FROM docker.io/library/nginx", "Dockerfile index.html"},
		{flat, filesRequest("a.conf"), "FROM nginx\n", "file-0 file-1"},
	} {
		got, err := unpackAll(Archive(t.Context(), test.remote, test.request))
		var files []string
		for _, name := range slices.Sorted(maps.Keys(got)) {
			if name, found := strings.CutPrefix(name, "context/"); found {
				files = append(files, name)
			}
		}
		dockerfile := got[spec.SourceDockerfile]
		if strings.Join(files, " ") != test.files || !strings.HasPrefix(dockerfile, describeEntry(0, test.from)) {
			t.Errorf("got %q, %v and:\n%s", files, err, dockerfile)
		}
	}
}

func TestAWrittenSourcesFingerprintCoversOnlyWhatIsBuilt(t *testing.T) {
	fingerprint := func(request image.SourceRequest, pairs ...string) string {
		found, err := Describe(t.Context(), blobs(t, pairs...), request)
		if err != nil {
			t.Fatal(err)
		}
		return found.Fingerprint
	}
	first := fingerprint(filesRequest("a"), "a", "1", "b", "1")
	if fingerprint(filesRequest("a"), "a", "1", "b", "2") != first {
		t.Error("another file changes the fingerprint")
	}
	if fingerprint(filesRequest("a"), "a", "2", "b", "1") == first {
		t.Error("the added file does not change the fingerprint")
	}
	plain, spa := staticRequest(spec.Static{Output: "."}), staticRequest(spec.Static{Output: ".", SPA: true})
	if fingerprint(plain, "index.html", "1") == fingerprint(spa, "index.html", "1") {
		t.Error("the Dockerfile does not change the fingerprint")
	}
}

func TestAMissingFolderOrFileIsNamed(t *testing.T) {
	for want, request := range map[string]image.SourceRequest{
		`folder "public" is not a folder`: staticRequest(spec.Static{Output: "public"}),
		`needs the file "index.html"`:     staticRequest(spec.Static{Output: ".", SPA: true}),
		`names "conf/a"`:                  filesRequest("conf/a"),
	} {
		_, err := Describe(t.Context(), blobs(t, "a", "1"), request)
		if !isBadSource(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
