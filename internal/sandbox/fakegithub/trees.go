package fakegithub

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods that read whole commits.
const (
	GetTree         wire.Op = "github.trees.get"
	ListPullFiles   wire.Op = "github.pulls.files"
	GetArchiveLink  wire.Op = "github.archives.link"
	DownloadArchive wire.Op = "github.archives.download"
)

const maxPullFiles = 3000

type treeEntryJSON struct {
	Path string `json:"path"`
	Mode string `json:"mode"`
	Type string `json:"type"`
	SHA  string `json:"sha"`
}

type fileJSON struct {
	Name     string `json:"filename"`
	Status   string `json:"status"`
	Previous string `json:"previous_filename,omitempty"`
}

func objectID(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))[:40] }

// mode makes a script executable.
func mode(content string) int64 {
	if strings.HasPrefix(content, "#!") {
		return 0o755
	}
	return 0o644
}

// treeOf lists the top of files, and adds the folders beneath it to trees.
func treeOf(files Files, trees map[string][]treeEntryJSON) []treeEntryJSON {
	entries, folders := []treeEntryJSON{}, map[string]Files{}
	for name, content := range files {
		top, rest, deeper := strings.Cut(name, "/")
		switch {
		case !deeper:
			entries = append(entries, treeEntryJSON{name, fmt.Sprintf("100%o", mode(content)), "blob", objectID(content)})
		case folders[top] == nil:
			folders[top] = Files{rest: content}
		default:
			folders[top][rest] = content
		}
	}
	for name, folder := range folders {
		inner := treeOf(folder, trees)
		id := objectID(fmt.Sprint(inner))
		trees[id], entries = inner, append(entries, treeEntryJSON{name, "040000", "tree", id})
	}
	slices.SortFunc(entries, func(a, b treeEntryJSON) int { return strings.Compare(a.Path, b.Path) })
	return entries
}

// getTree takes the id of a tree or of a commit, and gives the same id back.
func (repo *Repo) getTree(r *request) wire.Reply {
	trees, id := map[string][]treeEntryJSON{}, r.http.PathValue("sha")
	for sha, files := range repo.commits {
		trees[sha] = treeOf(files, trees)
	}
	if trees[id] == nil {
		return notFound()
	}
	return wire.JSON(http.StatusOK, struct {
		SHA       string          `json:"sha"`
		Tree      []treeEntryJSON `json:"tree"`
		Truncated bool            `json:"truncated"`
	}{SHA: id, Tree: trees[id]})
}

// diff compares a pull request with its base branch as that is now. A file that
// moved with no change is a rename.
func (repo *Repo) diff(state pullState) (changed []fileJSON) {
	base, head := repo.commits[repo.branches[state.Base]], repo.commits[state.Head]
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(base)), func(name string) bool { _, kept := head[name]; return kept })
	for _, name := range slices.Sorted(maps.Keys(head)) {
		before, existed := base[name]
		switch from := slices.IndexFunc(removed, func(old string) bool { return base[old] == head[name] }); {
		case existed && before != head[name]:
			changed = append(changed, fileJSON{Name: name, Status: "modified"})
		case !existed && from >= 0:
			changed = append(changed, fileJSON{Name: name, Status: "renamed", Previous: removed[from]})
			removed = slices.Delete(removed, from, from+1)
		case !existed:
			changed = append(changed, fileJSON{Name: name, Status: "added"})
		}
	}
	for _, name := range removed {
		changed = append(changed, fileJSON{Name: name, Status: "removed"})
	}
	return changed
}

func (repo *Repo) listPullFiles(r *request) wire.Reply {
	state, ok := repo.readablePulls()[int(r.number("number"))]
	if !ok {
		return notFound()
	}
	changed := repo.diff(state)
	return list(repo.s, r, changed[:min(len(changed), maxPullFiles)])
}

// getArchiveLink answers with a link whose token counts among the credentials.
func (repo *Repo) getArchiveLink(r *request) wire.Reply {
	sha, ok := repo.resolve(r.http.PathValue("ref"))
	if !ok {
		return notFound()
	}
	token := rand.Text()
	repo.s.credentials = append(repo.s.credentials, token)
	link := fmt.Sprintf("%s/_codeload/%d/%s?token=%s", repo.s.URL(), repo.id, sha, token)
	return wire.Reply{Status: http.StatusFound, Header: http.Header{"Location": {link}}}
}

// downloadArchive stands for another host, so it refuses the App's token.
func (s *Server) downloadArchive(r *request) wire.Reply {
	repo, sha := s.repoOf(r), r.http.PathValue("sha")
	if repo == nil || !slices.Contains(s.credentials, r.Query.Get("token")) || r.http.Header.Get("Authorization") != "" {
		return notFound()
	}
	body, err := archiveOf(repo.commits[sha], fmt.Sprintf("%s-%s-%.7s", repo.owner, repo.name, sha), sha)
	if err != nil {
		return *Refusal(http.StatusInternalServerError, err.Error())
	}
	return wire.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/x-gzip"}}, Body: body}
}

// archiveOf writes what `git archive` does: a global header, and then every
// folder and file beneath one top folder.
func archiveOf(files Files, top, sha string) ([]byte, error) {
	headers := map[string]*tar.Header{}
	for name, content := range files {
		headers[top+"/"+name] = &tar.Header{Typeflag: tar.TypeReg, Mode: mode(content), Size: int64(len(content))}
		for folder := path.Dir(top + "/" + name); folder != "."; folder = path.Dir(folder) {
			headers[folder+"/"] = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
	}
	var body bytes.Buffer
	deflated := gzip.NewWriter(&body)
	out := tar.NewWriter(deflated)
	err := out.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "pax_global_header", PAXRecords: map[string]string{"comment": sha}})
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		headers[name].Name = name
		headerErr := out.WriteHeader(headers[name])
		_, contentErr := out.Write([]byte(files[strings.TrimPrefix(name, top+"/")]))
		err = errors.Join(err, headerErr, contentErr)
	}
	err = errors.Join(err, out.Close(), deflated.Close())
	return body.Bytes(), err
}

type refJSON struct {
	Ref    string `json:"ref"`
	Object struct {
		SHA string `json:"sha"`
	} `json:"object"`
}

func (repo *Repo) listBranches(r *request) wire.Reply {
	var refs []refJSON
	for _, name := range slices.Sorted(maps.Keys(repo.branches)) {
		if strings.HasPrefix(name, r.http.PathValue("prefix")) {
			ref := refJSON{Ref: "refs/heads/" + name}
			ref.Object.SHA = repo.branches[name]
			refs = append(refs, ref)
		}
	}
	return list(repo.s, r, refs)
}
