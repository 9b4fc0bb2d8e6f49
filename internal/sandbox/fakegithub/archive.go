package fakegithub

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/gitattributes"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// getArchiveLink returns a download link. The token in the link is included in Credentials.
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

// downloadArchive acts as a separate download host, so it rejects the App's token.
func (s *Server) downloadArchive(r *request) wire.Reply {
	repo, sha := s.repoOf(r), r.http.PathValue("sha")
	authorized := slices.Contains(s.credentials, r.Query.Get("token")) && r.http.Header.Get("Authorization") == ""
	if repo == nil || !authorized {
		return notFound()
	}
	body, err := repo.archiveOf(sha)
	if err != nil {
		return *Refusal(http.StatusInternalServerError, err.Error())
	}
	return wire.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/x-gzip"}}, Body: body}
}

// archiver writes the same content as `git archive`. It leaves out paths marked export-ignore, and expands the commit's
// id in files marked export-subst. A submodule becomes an empty folder, and a Git LFS file stays a pointer.
type archiver struct {
	repo     *Repo
	out      *tar.Writer
	sha, top string
}

func (repo *Repo) archiveOf(sha string) ([]byte, error) {
	var body bytes.Buffer
	deflated, _ := gzip.NewWriterLevel(&body, gzip.BestSpeed) // Only an unknown level is an error.
	out := tar.NewWriter(deflated)
	a := archiver{repo: repo, out: out, sha: sha, top: fmt.Sprintf("%s-%s-%.7s/", repo.owner, repo.name, sha)}
	comment := map[string]string{"comment": sha}
	err := errors.Join(
		out.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "pax_global_header", PAXRecords: comment}),
		out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: a.top, Mode: 0o775}),
		a.writeFolder(sha, ".", nil),
		out.Close(),
		deflated.Close(),
	)
	return body.Bytes(), err
}

func (a archiver) writeFolder(id, folder string, stack *gitattributes.Stack) error {
	if file, found := a.repo.commits[a.sha][path.Join(folder, ".gitattributes")]; found {
		stack = stack.With(folder, file.Content)
	}
	for _, entry := range a.repo.trees[id] {
		name := path.Join(folder, entry.Path)
		if entry.Type != "blob" {
			name += "/"
		}
		attributes := stack.Of(name)
		if attributes["export-ignore"] == gitattributes.Set {
			continue
		}
		err := a.writeEntry(name, attributes["export-subst"] == gitattributes.Set)
		if err == nil && entry.Type == "tree" {
			err = a.writeFolder(entry.SHA, path.Clean(name), stack)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a archiver) writeEntry(name string, substitute bool) error {
	entry := a.repo.commits[a.sha][name]
	header := &tar.Header{Typeflag: tar.TypeReg, Name: a.top + name, Mode: 0o664}
	switch {
	case strings.HasSuffix(name, "/"):
		header.Typeflag, header.Mode = tar.TypeDir, 0o775
		return a.out.WriteHeader(header)
	case entry.Symlink:
		header.Typeflag, header.Mode, header.Linkname = tar.TypeSymlink, 0o777, entry.Content
		return a.out.WriteHeader(header)
	case entry.Executable:
		header.Mode = 0o775
	}
	if substitute {
		entry.Content = strings.NewReplacer("$Format:%H$", a.sha, "$Format:%h$", a.sha[:7]).Replace(entry.Content)
	}
	header.Size = int64(len(entry.Content))
	if err := a.out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.WriteString(a.out, entry.Content)
	return err
}
